//! One client type for every way in, so that a scenario is written once.

use std::sync::{Arc, LazyLock, Mutex};

use bytes::Bytes;
use http::{Extensions, Request, Response};
use http_backoff::{
    Idempotent, NotIdempotent, Report, ResendCount, RetryLayer, RetryMiddleware, RetryPolicy,
    RetryPolicyBuilder, RetryRequestExt, RetryScope, StopReason,
};
use http_body_util::{BodyExt, Full};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use reqwest::Body;
use reqwest_middleware::{ClientBuilder, Middleware, Next, RequestBuilder};
use tower::util::BoxCloneSyncService;
use tower::{BoxError, Layer, Service, ServiceExt, service_fn};
use tower_http::follow_redirect::FollowRedirect;

use super::Identity;

pub type AnyService = BoxCloneSyncService<Request<Body>, Response<Body>, BoxError>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Way {
    Middleware,
    HttpLayer,
    StreamingLayer,
    ReqwestLayer,
}

impl Way {
    pub fn is_reqwest(self) -> bool {
        matches!(self, Self::Middleware | Self::ReqwestLayer)
    }
}

/// How a client reaches real sockets. Every way follows redirects.
#[derive(Clone, Copy, Default)]
pub struct Network<'a> {
    pub h2: bool,
    pub trusts: Option<&'a Identity>,
}

impl Network<'_> {
    pub const H2: Self = Self { h2: true, trusts: None };

    /// Without reqwest's own retries, which would hide h2 faults from ours.
    pub fn reqwest(self) -> reqwest::ClientBuilder {
        let roots = self
            .trusts
            .map(|identity| reqwest::Certificate::from_der(&identity.authority).unwrap());
        let builder = reqwest::Client::builder()
            .no_proxy()
            .retry(reqwest::retry::never())
            .tls_certs_only(roots);
        if self.h2 { builder.http2_prior_knowledge() } else { builder }
    }

    pub fn connector(self) -> hyper_rustls::HttpsConnector<HttpConnector> {
        let mut roots = rustls::RootCertStore::empty();
        roots.add_parsable_certificates(self.trusts.map(|identity| identity.authority.clone()));
        let tls = rustls::ClientConfig::builder_with_provider(super::tls::provider())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(roots)
            .with_no_client_auth();
        hyper_rustls::HttpsConnectorBuilder::new()
            .with_tls_config(tls)
            .https_or_http()
            .enable_all_versions()
            .build()
    }

    fn hyper(self) -> AnyService {
        let client = hyper_util::client::legacy::Client::builder(TokioExecutor::new())
            .http2_only(self.h2)
            .build(self.connector());
        erase(FollowRedirect::new(client))
    }
}

#[derive(Clone)]
pub struct Client {
    pub service: AnyService,
    give_ups: Arc<Mutex<Vec<Report>>>,
}

impl Client {
    pub fn new(way: Way, policy: RetryPolicyBuilder) -> Self {
        Self::on(Network::default(), way, policy)
    }

    pub fn on(network: Network<'_>, way: Way, policy: RetryPolicyBuilder) -> Self {
        if way.is_reqwest() {
            Self::over_reqwest(network.reqwest(), way, policy)
        } else {
            Self::over(network.hyper(), way, policy)
        }
    }

    pub fn over_reqwest(
        client: reqwest::ClientBuilder,
        way: Way,
        policy: RetryPolicyBuilder,
    ) -> Self {
        let client = client.build().unwrap();
        Self::listening(policy, |policy| match way {
            Way::Middleware => {
                from_middleware(ClientBuilder::new(client).with(RetryMiddleware::new(policy)))
            }
            _ => from_reqwest(RetryLayer::new(policy).layer(client)),
        })
    }

    /// Retries around any service, which stands in for the network.
    pub fn over<S>(inner: S, way: Way, policy: RetryPolicyBuilder) -> Self
    where
        S: Service<Request<Body>, Response = Response<Body>, Error = BoxError, Future: Send>
            + Clone
            + Send
            + Sync
            + 'static,
    {
        static UNUSED: LazyLock<reqwest::Client> =
            LazyLock::new(|| Network::default().reqwest().build().unwrap());
        let inner = AnyService::new(inner);
        Self::listening(policy, |policy| match way {
            Way::Middleware => from_middleware(
                ClientBuilder::new(UNUSED.clone())
                    .with(RetryMiddleware::new(policy))
                    .with(Wire(inner)),
            ),
            Way::ReqwestLayer => {
                let inner =
                    inner.map_request(|request: reqwest::Request| request.try_into().unwrap());
                from_reqwest(
                    RetryLayer::new(policy).layer(inner.map_response(reqwest::Response::from)),
                )
            }
            Way::HttpLayer => {
                let inner = inner.map_request(|request: Request<Full<Bytes>>| {
                    request.map(|body| body.into_inner().unwrap_or_default().into())
                });
                let to_full =
                    |body: Body| Full::new(Bytes::copy_from_slice(body.as_bytes().unwrap()));
                erase(
                    RetryLayer::new(policy)
                        .layer(inner)
                        .map_request(move |request: Request<Body>| request.map(to_full)),
                )
            }
            Way::StreamingLayer => {
                let inner =
                    inner.map_request(|request: Request<http_backoff::ReplayBody<Body>>| {
                        request.map(Body::wrap)
                    });
                erase(RetryLayer::new(policy).streaming().layer(inner))
            }
        })
    }

    fn listening(
        policy: RetryPolicyBuilder,
        build: impl FnOnce(RetryPolicy) -> AnyService,
    ) -> Self {
        let give_ups = Arc::<Mutex<Vec<_>>>::default();
        let log = Arc::clone(&give_ups);
        let policy = policy.on_give_up(move |_, report| log.lock().unwrap().push(*report));
        Self { service: build(policy.build().unwrap()), give_ups }
    }

    pub fn send(&self, request: Request<Body>) -> tower::util::Oneshot<AnyService, Request<Body>> {
        self.service.clone().oneshot(request)
    }

    pub async fn status(&self, request: Request<Body>) -> u16 {
        self.send(request).await.unwrap().status().as_u16()
    }

    pub async fn text(&self, request: Request<Body>) -> (u16, String) {
        let (head, body) = self.send(request).await.unwrap().into_parts();
        (
            head.status.as_u16(),
            String::from_utf8(body.collect().await.unwrap().to_bytes().into()).unwrap(),
        )
    }

    /// Why each call so far has given up.
    pub fn give_ups(&self) -> Vec<StopReason> {
        self.reports().iter().map(Report::stop_reason).collect()
    }

    /// The report of each call that has given up.
    pub fn reports(&self) -> Vec<Report> {
        self.give_ups.lock().unwrap().clone()
    }
}

fn erase<S, B>(service: S) -> AnyService
where
    S: Service<Request<Body>, Response = Response<B>, Error: Into<BoxError>, Future: Send>
        + Clone
        + Send
        + Sync
        + 'static,
    B: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + Sync + 'static,
{
    AnyService::new(
        service.map_response(|response: Response<B>| response.map(Body::wrap)).map_err(Into::into),
    )
}

fn from_reqwest<S>(service: S) -> AnyService
where
    S: Service<reqwest::Request, Response = reqwest::Response, Error: Into<BoxError>, Future: Send>
        + Clone
        + Send
        + Sync
        + 'static,
{
    erase(
        service
            .map_request(|request: Request<Body>| request.try_into().unwrap())
            .map_response(Response::<Body>::from),
    )
}

/// Turns the extensions that tower reads into the calls that reqwest's users make.
fn from_middleware(client: ClientBuilder) -> AnyService {
    let client = client.build();
    erase(service_fn(move |request: Request<Body>| {
        let extensions = request.extensions().clone();
        let mut builder = RequestBuilder::from_parts(client.clone(), request.try_into().unwrap());
        if extensions.get::<Idempotent>().is_some() {
            builder = builder.idempotent();
        }
        if extensions.get::<NotIdempotent>().is_some() {
            builder = builder.not_idempotent();
        }
        if let Some(scope) = extensions.get::<RetryScope>() {
            builder = builder.retry_scope(scope);
        }
        if let Some(policy) = extensions.get::<RetryPolicy>() {
            builder = builder.retry_policy(policy.clone());
        }
        async { builder.send().await.map(Response::<Body>::from) }
    }))
}

struct Wire(AnyService);

#[async_trait::async_trait]
impl Middleware for Wire {
    async fn handle(
        &self,
        request: reqwest::Request,
        extensions: &mut Extensions,
        _: Next<'_>,
    ) -> reqwest_middleware::Result<reqwest::Response> {
        let mut request = Request::try_from(request)?;
        if let Some(count) = extensions.get::<ResendCount>() {
            request.extensions_mut().insert(*count);
        }
        let result = self.0.clone().oneshot(request).await;
        Ok(result.map_err(anyhow::Error::from_boxed)?.into())
    }
}
