//! Which requests are safe to repeat.

use http::{Extensions, HeaderMap, HeaderValue, Method};

use crate::engine::Safety;

const IDEMPOTENCY_KEY: &str = "idempotency-key";

/// An extension on an `http::Request` that says it is safe to repeat, whatever its method.
///
/// On reqwest-middleware call `.idempotent()`, since side requests may share a call's extensions.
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

/// Whether a request's own extensions say that it is safe to repeat, or that it is not.
#[inline]
pub(crate) fn marked_safe(extensions: &Extensions) -> Option<bool> {
    let is_unsafe = extensions.get::<NotIdempotent>().map(|_| false);
    is_unsafe.or_else(|| extensions.get::<Idempotent>().map(|_| true))
}

/// What the request itself says.
#[inline]
pub(crate) fn safety(
    method: &Method,
    headers: &HeaderMap,
    marked_safe: Option<bool>,
) -> Option<Safety> {
    // A blank key, as from an unset variable, gives the server nothing to recognise.
    let is_set = |key: &HeaderValue| !key.as_bytes().trim_ascii().is_empty();
    // Comparing a few names is cheaper than hashing one.
    let has_key = || {
        let name = headers.keys().find(|name| name.as_str() == IDEMPOTENCY_KEY);
        name.and_then(|name| headers.get(name)).is_some_and(is_set)
    };
    if marked_safe == Some(false) {
        Some(Safety::Once)
    } else if method.is_safe() {
        Some(Safety::Harmless)
    } else if method.is_idempotent() || marked_safe == Some(true) {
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
