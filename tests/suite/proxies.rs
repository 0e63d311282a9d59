//! reqwest behind an HTTP proxy and a SOCKS proxy, both on loopback.

use std::net::SocketAddr;
use std::sync::Arc;

use http_backoff::{Cause, StopReason};
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional};
use tokio::net::TcpStream;
use tower::BoxError;

use crate::support::*;

scenarios!(real clock, reqwest ways:
    a_post_waits_for_a_tunnel,
    a_post_waits_for_a_socks_proxy,
    a_proxy_that_is_down_is_retried,
    refused_credentials_get_one_attempt,
    a_forwarding_proxy_that_cuts_repeats_only_a_get,
);

const SOCKS_NO_AUTH: &[u8] = &[5, 0];
const SOCKS_PASSWORD: &[u8] = &[5, 2];

fn socks_reply(status: u8) -> Vec<u8> {
    vec![5, status, 0, 1, 0, 0, 0, 0, 0, 0]
}

/// What a proxy says to each of the client's messages in turn.
type Dialogue = Vec<Vec<u8>>;

async fn converse(stream: &mut TcpStream, dialogue: Dialogue) -> Result<(), BoxError> {
    for answer in dialogue {
        assert_ne!(stream.read(&mut [0; 1024]).await?, 0);
        stream.write_all(&answer).await?;
    }
    Ok(())
}

/// Closes its first connection after `first`, and joins later ones to `origin` after `later`.
fn proxy(first: Dialogue, later: Dialogue, origin: SocketAddr) -> Server {
    Server::raw(move |earlier, mut stream| {
        let dialogue = if earlier == 0 { first.clone() } else { later.clone() };
        async move {
            converse(&mut stream, dialogue).await?;
            if earlier > 0 {
                copy_bidirectional(&mut stream, &mut TcpStream::connect(origin).await?).await?;
            }
            Ok(())
        }
    })
}

fn through(proxy_url: &str, trusts: Option<&Identity>, way: Way) -> Client {
    let reqwest = Network { h2: false, trusts }.reqwest();
    Client::over_reqwest(reqwest.proxy(reqwest::Proxy::all(proxy_url).unwrap()), way, quick())
}

async fn a_post_waits_for_a_tunnel(way: Way) {
    let identity = Arc::new(Identity::valid());
    let open = "HTTP/1.1 200 OK\r\n\r\n";
    for fault in ["", "HTTP/1.1 20", "nonsense\r\n\r\n", "HTTP/1.1 503 X\r\n\r\n", open] {
        let acceptor = identity.acceptor.clone();
        let origin = Server::raw(move |_, stream| {
            let accepting = acceptor.accept(stream);
            async { serve_http(accepting.await?, |_| async { reply(201) }).await }
        });
        let proxy = proxy(vec![fault.into()], vec![open.into()], origin.address);
        let status =
            through(&proxy.url(), Some(&identity), way).status(post(&origin.https_url())).await;
        assert_eq!((status, proxy.connections(), origin.connections()), (201, 2, 1), "{fault}");
    }
}

async fn a_post_waits_for_a_socks_proxy(way: Way) {
    let open = vec![SOCKS_NO_AUTH.into(), socks_reply(0)];
    // A general failure, a rule, an unreachable network and host, a refusal, an expired TTL.
    let replies = (1..=6).map(socks_reply);
    let cut_replies = (0..10).map(|length| socks_reply(0)[..length].to_vec());
    let after_greeting = replies.chain(cut_replies).map(|reply| vec![SOCKS_NO_AUTH.into(), reply]);
    for fault in after_greeting.chain([vec![], vec![vec![5]], vec![b"nonsense".into()]]) {
        for scheme in ["socks5", "socks5h"] {
            let origin = Server::scripted([Act::status(201)]);
            let proxy = proxy(fault.clone(), open.clone(), origin.address);
            let client = through(&format!("{scheme}://{}", proxy.address), None, way);
            assert_eq!(client.status(post(&origin.url())).await, 201, "{fault:?}");
            assert_eq!((proxy.connections(), origin.heads().len()), (2, 1), "{fault:?}");
        }
    }
}

async fn a_proxy_that_is_down_is_retried(way: Way) {
    let (proxy, origin) = (ClosedPort::new(), Server::scripted([Act::Hang]));
    for scheme in ["http", "socks4", "socks5"] {
        let client = through(&proxy.url().replace("http", scheme), None, way);
        for url in [origin.url(), origin.https_url()] {
            assert_eq!(Cause::of(&*client.send(post(&url)).await.unwrap_err()), Cause::Connect);
        }
        assert_eq!(client.give_ups(), [StopReason::RetriesExhausted; 2], "{scheme}");
    }
}

async fn refused_credentials_get_one_attempt(way: Way) {
    let origin = Server::scripted([Act::Hang]);
    let cases: [(&str, Dialogue); 5] = [
        ("http://user:wrong@", vec!["HTTP/1.1 407 X\r\n\r\n".into()]),
        ("socks5h://user:wrong@", vec![SOCKS_PASSWORD.into(), vec![1, 1]]),
        ("socks5h://user:wrong@", vec![vec![5, 0xff]]),
        ("socks5h://", vec![vec![5, 0xff]]),
        ("socks5h://", vec![SOCKS_PASSWORD.into()]),
    ];
    for (prefix, refusal) in cases {
        let proxy = proxy(refusal.clone(), refusal, origin.address);
        let client = through(&format!("{prefix}{}", proxy.address), None, way);
        let error = client.send(get(&origin.https_url())).await.unwrap_err();
        assert_eq!((Cause::of(&*error), proxy.connections()), (Cause::Permanent, 1), "{error:?}");
    }
}

/// Without a tunnel the proxy is sent the request itself, and may have passed it on.
async fn a_forwarding_proxy_that_cuts_repeats_only_a_get(way: Way) {
    let origin = ClosedPort::new();
    for (make, sends) in [(get as fn(&str) -> _, 3), (post, 1)] {
        let proxy = Server::scripted([Act::CLOSE, Act::status(502), Act::status(200)]);
        let result = through(&proxy.url(), None, way).send(make(&origin.url())).await;
        assert_eq!((proxy.heads().len(), result.is_ok()), (sends, sends == 3));
    }
}
