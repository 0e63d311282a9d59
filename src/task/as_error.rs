//! Lets one function accept every common kind of error.

use std::error::Error;

use crate::rules::AnyError;

/// The errors that [`RetryPolicy::run`](crate::RetryPolicy::run) and [`Reconnect`](crate::Reconnect)
/// accept: any `std::error::Error`, a boxed one, `anyhow::Error` and its like, `String` and `&str`.
///
/// The compiler infers `Kind`, which only keeps those implementations apart.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an error that can be classified",
    note = "use a type that implements `std::error::Error`, a `Box<dyn Error>`, `anyhow::Error` or a `String`"
)]
pub trait AsError<Kind> {
    #[doc(hidden)]
    fn view(&self) -> ErrorView<'_>;
}

pub(super) type Viewer<E> = fn(&E) -> ErrorView<'_>;

#[derive(Clone, Copy)]
pub enum ErrorView<'a> {
    Error(AnyError<'a>),
    Text(&'a str),
}

impl<'a> ErrorView<'a> {
    pub(super) fn error(self) -> Option<AnyError<'a>> {
        match self {
            Self::Error(error) => Some(error),
            Self::Text(_) => None,
        }
    }
}

pub enum Typed {}
pub enum Erased {}
pub enum Other {}

impl<E: Error + 'static> AsError<Typed> for E {
    fn view(&self) -> ErrorView<'_> {
        ErrorView::Error(self)
    }
}

impl<E: AsRef<dyn Error + Send + Sync>> AsError<Erased> for E {
    fn view(&self) -> ErrorView<'_> {
        ErrorView::Error(self.as_ref())
    }
}

impl AsError<Other> for Box<dyn Error> {
    fn view(&self) -> ErrorView<'_> {
        ErrorView::Error(&**self)
    }
}

impl AsError<Other> for String {
    fn view(&self) -> ErrorView<'_> {
        ErrorView::Text(self)
    }
}

impl AsError<Other> for &str {
    fn view(&self) -> ErrorView<'_> {
        ErrorView::Text(self)
    }
}
