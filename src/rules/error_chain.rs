//! Walks a chain of errors from the outside in.

use std::io;

use super::AnyError;

/// Guards against an error that is its own source.
const MAX_LINKS: usize = 64;

/// The error and all below it, including those that `source()` skips.
pub(super) fn links(error: AnyError<'_>) -> impl Iterator<Item = AnyError<'_>> {
    std::iter::successors(Some(error), |link| below(*link)).take(MAX_LINKS)
}

/// The outermost link of type `T`.
pub(crate) fn find<T: std::error::Error + 'static>(error: AnyError<'_>) -> Option<&T> {
    links(error).find_map(|link| link.downcast_ref())
}

fn below(link: AnyError<'_>) -> Option<AnyError<'_>> {
    if let Some(io) = link.downcast_ref::<io::Error>() {
        return io.get_ref().map(|payload| payload as AnyError<'_>);
    }
    #[cfg(feature = "reqwest")]
    match link.downcast_ref() {
        Some(reqwest_middleware::Error::Reqwest(error)) => return Some(error),
        // anyhow hides the type of an error that it was given in a box.
        Some(reqwest_middleware::Error::Middleware(error)) => {
            return Some(
                error.downcast_ref::<tower::BoxError>().map_or(error.as_ref(), |boxed| &**boxed),
            );
        }
        None => {}
    }
    link.source()
}
