//! Each way in, over real clients and among ordinary layers.

use std::future::{Ready, ready};
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::{Extensions, HeaderMap, HeaderValue, Request, StatusCode};
use http_backoff::{ReplayBody, RetryLayer, RetryMiddleware, RetryPolicy};
use http_body_util::Full;
use hyper_util::client::legacy::connect::{HttpConnector, dns};
use hyper_util::rt::TokioExecutor;
use reqwest::Body;
use reqwest_middleware::{ClientBuilder, Middleware, Next};
use tower::buffer::Buffer;
use tower::limit::ConcurrencyLimit;
use tower::timeout::Timeout;
use tower::util::BoxCloneSyncService;
use tower::{BoxError, Layer, Service, ServiceExt};
use tower_http::follow_redirect::FollowRedirect;

use super::server::{CHECKSUM, hash};
use crate::support::{Way, ms};

/// Shorter than the policy's `attempt_timeout`, so that in a stack it is the one that fires.
const LAYER_TIMEOUT: Duration = Duration::from_millis(150);

type Boxed<Request, Response = StatusCode> = BoxCloneSyncService<Request, Response, BoxError>;

#[derive(Clone, Copy, Debug)]
pub struct Setup {
    pub way: Way,
    pub stack: Stack,
    pub h2: bool,
    pub reqwest_retries: bool,
}

/// What lies between the retries and the client. Tower's layers go around the middleware, since they
/// cannot go inside it. hyper is always behind `FollowRedirect`, unless the stack is bare.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stack {
    Bare,
    AddHeader,
    Buffer,
    ConcurrencyLimit,
    Timeout,
    All,
}

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum Payload {
    Bodiless,
    InMemory,
    Streamed,
}

pub struct Post {
    pub id: u64,
    pub payload: Payload,
    pub bytes: Bytes,
}

impl Post {
    fn with<B>(&self, body: B) -> Request<B> {
        // With no port in the URL, the resolver chooses one.
        let request = Request::post(format!("http://localhost/{}", self.id));
        request.header(CHECKSUM, hash(&self.bytes)).body(body).unwrap()
    }

    fn body(&self) -> Body {
        if self.payload != Payload::Streamed {
            return self.bytes.clone().into();
        }
        let chunks: Vec<_> =
            self.bytes.chunks(self.bytes.len().div_ceil(3)).map(Bytes::copy_from_slice).collect();
        // The pauses let an early answer overtake the upload.
        Body::wrap_stream(stream::iter(chunks).then(|chunk| async {
            tokio::time::sleep(ms(1)).await;
            Ok::<_, BoxError>(chunk)
        }))
    }

    fn for_reqwest(self) -> reqwest::Request {
        let mut request = reqwest::Request::try_from(self.with(self.body())).unwrap();
        request.body_mut().take_if(|_| self.payload == Payload::Bodiless);
        request
    }
}

impl Setup {
    pub fn client(self, policy: RetryPolicy, resolver: Resolver) -> Boxed<Post> {
        let layer = RetryLayer::new(policy.clone());
        match self.way {
            Way::Middleware => {
                let mut client =
                    ClientBuilder::new(self.reqwest(resolver)).with(RetryMiddleware::new(policy));
                if self.stack.has(Stack::AddHeader) {
                    client = client.with(AddHeader);
                }
                let client = client.build().map_response(|response| response.status());
                self.stack.around(boxed(client.map_request(Post::for_reqwest)), |_| None)
            }
            Way::ReqwestLayer => {
                let client = boxed(self.reqwest(resolver));
                let client = self.stack.around(client, |request| Some(request.headers_mut()));
                let client = layer.layer(client).map_request(Post::for_reqwest);
                boxed(client.map_response(|response: reqwest::Response| response.status()))
            }
            Way::HttpLayer => {
                let client = self.hyper(resolver).map_request(|request: Request<Full<Bytes>>| {
                    request.map(|body| body.into_inner().unwrap_or_default().into())
                });
                let client = layer.layer(client).map_response(|response| response.status());
                boxed(client.map_request(|post: Post| post.with(Full::new(post.bytes.clone()))))
            }
            Way::StreamingLayer => {
                let client = self
                    .hyper(resolver)
                    .map_request(|request: Request<ReplayBody<Body>>| request.map(Body::wrap));
                let client =
                    layer.streaming().layer(client).map_response(|response| response.status());
                boxed(client.map_request(|post: Post| post.with(post.body())))
            }
        }
    }

    fn reqwest(self, resolver: Resolver) -> reqwest::Client {
        let mut client =
            reqwest::Client::builder().no_proxy().tls_certs_only([]).dns_resolver(resolver);
        if self.h2 {
            client = client.http2_prior_knowledge();
        }
        if !self.reqwest_retries {
            client = client.retry(reqwest::retry::never());
        }
        client.build().unwrap()
    }

    fn hyper(
        self,
        resolver: Resolver,
    ) -> Boxed<Request<Body>, http::Response<hyper::body::Incoming>> {
        let mut connector = HttpConnector::new_with_resolver(resolver);
        connector.set_nodelay(true);
        let client = hyper_util::client::legacy::Client::builder(TokioExecutor::new())
            .http2_only(self.h2)
            .build(connector);
        match self.stack {
            Stack::Bare => boxed(client),
            stack => stack
                .around(boxed(FollowRedirect::new(client)), |request| Some(request.headers_mut())),
        }
    }
}

impl Stack {
    pub const EACH: [Self; 6] = [
        Self::Bare,
        Self::AddHeader,
        Self::Buffer,
        Self::ConcurrencyLimit,
        Self::Timeout,
        Self::All,
    ];

    fn has(self, layer: Self) -> bool {
        self == layer || self == Self::All
    }

    fn around<Q: Send + 'static, R: 'static>(
        self,
        mut service: Boxed<Q, R>,
        headers: fn(&mut Q) -> Option<&mut HeaderMap>,
    ) -> Boxed<Q, R> {
        if self.has(Self::AddHeader) {
            service = boxed(service.map_request(move |mut request| {
                headers(&mut request).into_iter().for_each(add_header);
                request
            }));
        }
        if self.has(Self::Timeout) {
            service = boxed(Timeout::new(service, LAYER_TIMEOUT));
        }
        if self.has(Self::ConcurrencyLimit) {
            service = boxed(ConcurrencyLimit::new(service, 3));
        }
        if self.has(Self::Buffer) {
            service = boxed(Buffer::new(service, 4));
        }
        service
    }
}

fn boxed<S, Q>(service: S) -> Boxed<Q, S::Response>
where
    S: Service<Q> + Clone + Send + Sync + 'static,
    S::Error: Into<BoxError> + 'static,
    S::Future: Send + 'static,
{
    Boxed::new(service.map_err(Into::into))
}

fn add_header(headers: &mut HeaderMap) {
    headers.insert("authorization", HeaderValue::from_static("Bearer token"));
}

struct AddHeader;

#[async_trait::async_trait]
impl Middleware for AddHeader {
    async fn handle(
        &self,
        mut request: reqwest::Request,
        extensions: &mut Extensions,
        next: Next<'_>,
    ) -> reqwest_middleware::Result<reqwest::Response> {
        add_header(request.headers_mut());
        next.run(request, extensions).await
    }
}

/// Sends each new connection to one of its addresses. With a closed port among them, some are
/// refused while the request's URL stays the same.
#[derive(Clone)]
pub struct Resolver {
    addresses: Vec<SocketAddr>,
    random: Arc<Mutex<fastrand::Rng>>,
}

type Address = std::option::IntoIter<SocketAddr>;

impl Resolver {
    pub fn new(seed: u64, addresses: Vec<SocketAddr>) -> Self {
        Self { addresses, random: Arc::new(Mutex::new(fastrand::Rng::with_seed(seed))) }
    }

    fn choose(&self) -> Address {
        self.random.lock().unwrap().choice(&self.addresses).copied().into_iter()
    }
}

impl reqwest::dns::Resolve for Resolver {
    fn resolve(&self, _: reqwest::dns::Name) -> reqwest::dns::Resolving {
        Box::pin(ready(Ok(Box::new(self.choose()) as reqwest::dns::Addrs)))
    }
}

impl Service<dns::Name> for Resolver {
    type Response = Address;
    type Error = BoxError;
    type Future = Ready<Result<Address, BoxError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: dns::Name) -> Self::Future {
        ready(Ok(self.choose()))
    }
}
