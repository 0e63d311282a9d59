//! The requests that are measured. A *fresh* header was made for its request, and shares nothing.

use bytes::Bytes;
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, USER_AGENT};
use http::{HeaderValue, Request};
use http_body_util::Full;

const ID: &str = "0f8fad5b-d9cb-469f-a165-70867728950e";
const TOKEN: &str = "Bearer 6b86b273ff34fce19d6b804eff5a3f5747ada4ea";
const JSON: &str = r#"{"name":"Blue widget","quantity":3,"tags":["new","fragile"]}"#;
const NAMES: [&str; 14] = [
    "authorization",
    "accept",
    "content-type",
    "user-agent",
    "cache-control",
    "x-request-id",
    "traceparent",
    "tracestate",
    "x-tenant",
    "x-client-version",
    "x-session",
    "x-forwarded-for",
    "x-forwarded-host",
    "x-forwarded-proto",
];

#[derive(Clone, Copy)]
pub enum Shape {
    /// A GET with a fresh token, a fresh id and two constant headers.
    Get,
    /// The same as a JSON POST.
    Post,
    /// A GET with so many fresh headers.
    Fresh(usize),
}

impl Shape {
    pub fn for_tower(self, url: &str) -> Request<Full<Bytes>> {
        self.build(url).map(|body| body.map(Full::from).unwrap_or_default())
    }

    pub fn for_reqwest(self, url: &str) -> reqwest::Request {
        let (head, body) = self.build(url).into_parts();
        let mut request = reqwest::Request::new(head.method, url.parse().unwrap());
        (*request.headers_mut(), *request.body_mut()) = (head.headers, body.map(Into::into));
        request
    }

    fn build(self, url: &str) -> Request<Option<Vec<u8>>> {
        let json = HeaderValue::from_static("application/json");
        let get = Request::get(url);
        let request = match self {
            Self::Fresh(count) => {
                NAMES[..count].iter().fold(get, |get, name| get.header(*name, ID))
            }
            Self::Get | Self::Post => get
                .header(AUTHORIZATION, TOKEN)
                .header("x-request-id", ID)
                .header(ACCEPT, &json)
                .header(USER_AGENT, HeaderValue::from_static("shop/1.0")),
        };
        match self {
            Self::Post => request.method("POST").header(CONTENT_TYPE, json).body(Some(JSON.into())),
            _ => request.body(None),
        }
        .unwrap()
    }
}
