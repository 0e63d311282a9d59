//! Which requests are safe to repeat.

use http::{Extensions, HeaderMap, HeaderName, Method};

use crate::engine::Safety;

static IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");

/// A request extension that says the request is safe to repeat, whatever its method.
///
/// ```
/// let search = http::Request::post("http://localhost/search")
///     .extension(http_backoff::Idempotent)
///     .body("name=ada")?;
/// # Ok::<_, http::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct Idempotent;

/// A request extension that says the request must not be applied twice, as for a PUT that appends.
///
/// It overrules the method, a key, [`Idempotent`] and the policy.
#[derive(Clone, Copy, Debug, Default)]
pub struct NotIdempotent;

/// What the request itself says. `is_marked` stands for an [`Idempotent`] that is kept elsewhere.
#[inline]
pub(crate) fn safety(
    method: &Method,
    headers: &HeaderMap,
    extensions: &Extensions,
    is_marked: bool,
) -> Option<Safety> {
    // A blank key, as from an unset variable, gives the server nothing to recognise.
    let has_key =
        || headers.get(&IDEMPOTENCY_KEY).is_some_and(|key| !key.as_bytes().trim_ascii().is_empty());
    if extensions.get::<NotIdempotent>().is_some() {
        Some(Safety::Once)
    } else if method.is_safe() {
        Some(Safety::Harmless)
    } else if method.is_idempotent() || is_marked || extensions.get::<Idempotent>().is_some() {
        Some(Safety::Idempotent)
    } else {
        has_key().then_some(Safety::Keyed)
    }
}

/// The request's headers that change what a failure means.
#[derive(Clone, Copy, Default)]
pub(crate) struct Conditions {
    pub has_key: bool,
    pub has_precondition: bool,
    pub is_early_data: bool,
    pub declares_body: bool,
}

impl Conditions {
    /// `names` are those of the headers, in lower case.
    pub(crate) fn of<'a>(names: impl Iterator<Item = &'a [u8]>) -> Self {
        names.fold(Self::default(), |found, name| match name {
            b"idempotency-key" => Self { has_key: true, ..found },
            b"early-data" => Self { is_early_data: true, ..found },
            b"if-match" | b"if-none-match" | b"if-unmodified-since" => {
                Self { has_precondition: true, ..found }
            }
            b"content-type" | b"content-length" | b"transfer-encoding" => {
                Self { declares_body: true, ..found }
            }
            _ => found,
        })
    }
}
