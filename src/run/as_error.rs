//! Lets one function accept every common kind of error.

use std::error::Error;

use crate::rules::AnyError;
use kind::{Erased, Other, Typed};

/// The errors that [`RetryPolicy::run`](crate::RetryPolicy::run) and [`Reconnect`](crate::Reconnect)
/// accept: any `std::error::Error`, a boxed one, `anyhow::Error` and its like, `String` and `&str`.
///
/// The compiler infers `Kind`, which only keeps those implementations apart.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an error that can be classified",
    note = "use a type that implements `std::error::Error`, a `Box<dyn Error>`, `anyhow::Error` or a `String`"
)]
pub trait AsError<Kind> {
    /// The error, or its text if that is all that it has.
    fn view(&self) -> Result<&(dyn Error + 'static), &str>;
}

pub(super) type Viewer<E> = fn(&E) -> ErrorView<'_>;

pub(super) type ErrorView<'a> = Result<AnyError<'a>, &'a str>;

/// The kinds of [`AsError`], which the compiler infers.
pub mod kind {
    /// A type that implements `Error`.
    pub enum Typed {}
    /// `anyhow::Error`, `BoxError` and their like.
    pub enum Erased {}
    /// Text, or a `Box<dyn Error>`.
    pub enum Other {}
}

impl<E: Error + 'static> AsError<Typed> for E {
    fn view(&self) -> ErrorView<'_> {
        Ok(self)
    }
}

impl<E: AsRef<dyn Error + Send + Sync>> AsError<Erased> for E {
    fn view(&self) -> ErrorView<'_> {
        Ok(self.as_ref())
    }
}

impl AsError<Other> for Box<dyn Error> {
    fn view(&self) -> ErrorView<'_> {
        Ok(&**self)
    }
}

impl AsError<Other> for String {
    fn view(&self) -> ErrorView<'_> {
        Err(self)
    }
}

impl AsError<Other> for &str {
    fn view(&self) -> ErrorView<'_> {
        Err(self)
    }
}
