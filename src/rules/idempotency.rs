//! Which requests are safe to repeat.

use http::{Extensions, HeaderMap, HeaderName, Method};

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

pub(crate) fn is_idempotent(method: &Method, headers: &HeaderMap, extensions: &Extensions) -> bool {
    method.is_idempotent()
        || extensions.get::<Idempotent>().is_some()
        // A blank key, as from an unset variable, gives the server nothing to recognise.
        || headers.get(&IDEMPOTENCY_KEY).is_some_and(|key| !key.as_bytes().trim_ascii().is_empty())
}
