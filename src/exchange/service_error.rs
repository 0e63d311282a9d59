//! The error types that an exchange can end in.

use tower::BoxError;

use crate::rules::AnyError;

/// The errors that [`RetryLayer`](crate::RetryLayer) can classify over a `reqwest::Request`.
// `BoxError` is not an `Error`, so no blanket implementation could cover it.
#[diagnostic::on_unimplemented(
    message = "`RetryLayer` cannot classify `{Self}`",
    note = "over `reqwest::Request` the service's error must be `reqwest::Error`, \
            `reqwest_middleware::Error` or `tower::BoxError`; convert it with `map_err`"
)]
pub trait ServiceError {
    /// The error, for the classifier to read.
    fn as_error(&self) -> &(dyn std::error::Error + 'static);
}

impl ServiceError for BoxError {
    fn as_error(&self) -> AnyError<'_> {
        &**self
    }
}

#[cfg(feature = "reqwest")]
impl ServiceError for reqwest::Error {
    fn as_error(&self) -> AnyError<'_> {
        self
    }
}

#[cfg(feature = "reqwest")]
impl ServiceError for reqwest_middleware::Error {
    fn as_error(&self) -> AnyError<'_> {
        self
    }
}
