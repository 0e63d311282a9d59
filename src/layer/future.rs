//! The futures of the tower services. In each, `S` is the inner service and `F` its future.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use http::{Request, Response};
use http_body::Body;
use tower::{BoxError, Service};

use crate::body::{Recorder, ReplayBody};
use crate::exchange::{self, Cloned, Exchanging, HttpCopy};
#[cfg(feature = "reqwest")]
use crate::exchange::{OwnError, ReqwestBody, ReqwestCopy, ServiceError};

macro_rules! future {
    ($(#[$doc:meta])* $name:ident<$($param:ident),+> { $request:ty, $copy:ty, $body:ty } -> $output:ty where $($bounds:tt)+) => {
        pin_project_lite::pin_project! {
            $(#[$doc])*
            ///
            /// Dropping it cancels the attempt or the wait.
            #[must_use = "futures do nothing unless polled"]
            pub struct $name<S, F, $($param),+> {
                #[pin]
                pub(super) call: Exchanging<S, $request, $copy, $body, F, $output>,
            }
        }

        impl<S, $($param),+> Future for $name<S, S::Future, $($param),+> where $($bounds)+ {
            type Output = $output;

            #[inline]
            fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<$output> {
                self.project().call.poll(cx).map(exchange::finish)
            }
        }

        impl<S, F, $($param),+> fmt::Debug for $name<S, F, $($param),+> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    };
}

future! {
    /// A call through [`Retry`](crate::Retry) with an `http::Request<B>`.
    RetryFuture<B, ResBody> { Request<B>, HttpCopy<Cloned<B>>, ResBody } -> Result<Response<ResBody>, BoxError>
    where
        S: Service<Request<B>, Response = Response<ResBody>, Error: Into<BoxError>>,
        B: Clone,
        ResBody: Body,
}

future! {
    /// A call through [`StreamingRetry`](crate::StreamingRetry) with an `http::Request<B>`.
    StreamingRetryFuture<B, ResBody> { Request<ReplayBody<B>>, HttpCopy<Recorder<B>>, ResBody } -> Result<Response<ResBody>, BoxError>
    where
        S: Service<Request<ReplayBody<B>>, Response = Response<ResBody>, Error: Into<BoxError>>,
        ResBody: Body,
}

#[cfg(feature = "reqwest")]
future! {
    /// A call through [`Retry`](crate::Retry) with a `reqwest::Request`, whose error is `E`.
    ReqwestRetryFuture<E> { reqwest::Request, ReqwestCopy<E>, ReqwestBody } -> Result<reqwest::Response, E>
    where
        S: Service<reqwest::Request, Response = reqwest::Response, Error = E>,
        E: ServiceError + From<OwnError>,
}
