//! The futures of the tower services. In each, `S` is the inner service and `F` its future.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use http::{Request, Response};
use http_body::Body;
use tower::{BoxError, Service};

use super::call::ServiceCall;
use crate::body::{Recorder, ReplayBody};
use crate::exchange::{Cloned, Exchanging, HttpCopy};
#[cfg(feature = "reqwest")]
use crate::exchange::{OwnError, ReqwestCopy, ServiceError};

macro_rules! future {
    ($(#[$doc:meta])* $name:ident<$($param:ident),+> { $request:ty, $copy:ty, $response:ty, $error:ty } where $($bounds:tt)+) => {
        pin_project_lite::pin_project! {
            $(#[$doc])*
            ///
            /// Dropping it cancels the attempt or the wait.
            #[must_use = "futures do nothing unless polled"]
            pub struct $name<S, F, $($param),+> {
                #[pin]
                pub(super) call: ServiceCall<S, F, $request, Exchanging<$copy, $response, $error>>,
            }
        }

        impl<S, $($param),+> Future for $name<S, S::Future, $($param),+> where $($bounds)+ {
            type Output = Result<$response, $error>;

            #[inline]
            fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
                self.project().call.poll(cx)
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
    RetryFuture<B, ResBody> { Request<B>, HttpCopy<Cloned<B>>, Response<ResBody>, BoxError }
    where
        S: Service<Request<B>, Response = Response<ResBody>, Error: Into<BoxError>>,
        B: Clone,
        ResBody: Body,
}

future! {
    /// A call through [`StreamingRetry`](crate::StreamingRetry) with an `http::Request<B>`.
    StreamingRetryFuture<B, ResBody> { Request<ReplayBody<B>>, HttpCopy<Recorder<B>>, Response<ResBody>, BoxError }
    where
        S: Service<Request<ReplayBody<B>>, Response = Response<ResBody>, Error: Into<BoxError>>,
        ResBody: Body,
}

#[cfg(feature = "reqwest")]
future! {
    /// A call through [`Retry`](crate::Retry) with a `reqwest::Request`, whose error is `E`.
    ReqwestRetryFuture<E> { reqwest::Request, ReqwestCopy<E>, reqwest::Response, E }
    where
        S: Service<reqwest::Request, Response = reqwest::Response, Error = E>,
        E: ServiceError + From<OwnError>,
}
