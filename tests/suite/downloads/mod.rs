//! `send_resumable`.

mod server;
mod unusual;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http_backoff::{RetryMiddleware, RetryRequestExt};
use reqwest_middleware::{ClientBuilder, ClientWithMiddleware, RequestBuilder};

use crate::support::*;
use server::*;

const NETWORKS: [Network<'_>; 2] = [Network { h2: false, trusts: None }, Network::H2];

fn client(network: Network<'_>) -> ClientWithMiddleware {
    let policy = quick().max_retries(3).build().unwrap();
    ClientBuilder::new(network.reqwest().build().unwrap())
        .with(RetryMiddleware::new(policy))
        .build()
}

/// The bytes that were delivered, and the error that ended them.
async fn read(request: RequestBuilder) -> (Bytes, Option<reqwest::Error>) {
    let (mut response, mut data) = (request.send_resumable().await.unwrap(), Vec::new());
    loop {
        match response.chunk().await {
            Ok(Some(chunk)) => data.extend_from_slice(&chunk),
            end => return (data.into(), end.err()),
        }
    }
}

/// Checks on both protocols that only the right bytes arrive, and counts the requests.
async fn download(script: &[Serve], completes: bool) -> usize {
    let mut requests = 0;
    for network in NETWORKS {
        let server = file_server(script);
        let (data, error) = read(client(network).get(server.url())).await;
        assert!(noise(1, SIZE).starts_with(&data), "{script:?}");
        assert_eq!(
            (data.len() == SIZE, error.is_none()),
            (completes, completes),
            "{error:?} in {script:?}"
        );
        requests = requests.max(server.heads().len());
    }
    requests
}

#[tokio::test]
async fn only_the_remainder_is_fetched_and_the_response_is_intact() {
    let server = file_server(&[CUT, WHOLE]);
    let request = client(Network::default()).get(server.url()).bearer_auth("key");
    let response = tokio::spawn(request.send_resumable()).await.unwrap().unwrap();
    assert_eq!(
        (response.url().as_str(), response.content_length()),
        (&*server.url(), Some(SIZE as u64))
    );
    assert!(
        response.status() == 200
            && response.headers()["etag"] == "\"1\""
            && response.remote_addr().is_some()
    );
    assert!(response.bytes().await.unwrap() == noise(1, SIZE));
    for part in [r#""range": "bytes=10000-""#, r#""if-range": "\"1\"""#, "Bearer key"] {
        assert!(server.heads()[1].contains(part), "{:?}", server.heads());
    }
}

#[tokio::test]
async fn progress_resets_the_count_and_a_stall_ends_it() {
    assert!(download(&[Serve { cut_after: 4000, ..WHOLE }], true).await >= 13);
    assert_eq!(download(&[CUT, Serve { cut_after: 0, ..WHOLE }], false).await, 4);
    assert_eq!(download(&[Serve { cut_after: 10_000, ..IGNORES_RANGE }], false).await, 4);
    assert_eq!(download(&[CUT, Serve { status: Some(503), ..WHOLE }], false).await, 4);
}

#[tokio::test]
async fn a_continuation_follows_the_retry_rules() {
    let failing = |status, headers| Serve { status: Some(status), headers, ..WHOLE };
    assert_eq!(download(&[CUT, failing(503, &[]), failing(429, &[]), WHOLE], true).await, 4);
    assert_eq!(download(&[CUT, failing(503, &[("retry-after", "3600")]), WHOLE], false).await, 2);
    assert_eq!(download(&[CUT, failing(403, &[]), WHOLE], false).await, 2);
}

#[tokio::test]
async fn a_server_may_ignore_or_shorten_the_range() {
    assert_eq!(download(&[CUT, IGNORES_RANGE], true).await, 2);
    assert_eq!(
        download(
            &[CUT, Serve { range: |start, end| Some((start, end.min(start + 20_000))), ..WHOLE }],
            true
        )
        .await,
        3
    );
}

#[tokio::test]
async fn a_new_version_ends_the_download() {
    let changed = Serve { version: 2, headers: &[("etag", "\"2\"")], ..WHOLE };
    for second in [
        changed,
        Serve { range: |_, _| None, ..changed },
        Serve {
            headers: &[("etag", "\"1\""), ("content-range", "bytes 10000-49999/60000")],
            ..changed
        },
    ] {
        assert_eq!(download(&[CUT, second, WHOLE], false).await, 2);
    }
}

#[tokio::test]
async fn a_reply_that_cannot_be_used_is_a_failed_try() {
    let other = |headers| Serve { version: 2, headers, ..WHOLE };
    for second in [
        other(&[]),
        Serve { range: |_, _| None, ..other(&[]) },
        other(&[("etag", "W/\"1\"")]),
        other(&[("etag", "\"1\""), ("content-encoding", "compress")]),
        other(&[("etag", "\"1\""), ("content-range", "bytes nonsense")]),
        Serve { range: |start, end| Some((start + 1, end)), ..WHOLE },
        Serve { range: |start, _| Some((0, start)), ..WHOLE },
        Serve { range: |start, end| Some((start - 100, end)), version: 2, ..WHOLE },
        Serve { status: Some(416), ..WHOLE },
        Serve { status: Some(204), ..WHOLE },
    ] {
        assert_eq!(download(&[CUT, second, WHOLE], true).await, 3, "{second:?}");
    }
    assert_eq!(download(&[CUT, other(&[])], false).await, 4);

    let moved = Serve { status: Some(302), headers: &[("location", "/other")], ..WHOLE };
    let elsewhere = Serve { version: 2, ..WHOLE };
    assert_eq!(download(&[CUT, moved, elsewhere, WHOLE], true).await, 4);
}

#[tokio::test]
async fn a_server_whose_ranges_are_broken_is_asked_for_everything() {
    let leaves_a_gap = Serve { range: |start, end| Some((start + 1, end)), ..WHOLE };
    assert_eq!(download(&[CUT, leaves_a_gap], true).await, 4);
}

#[tokio::test]
async fn credentials_go_only_to_the_callers_url() {
    let storage = file_server(&[CUT, WHOLE]);
    let front = Server::scripted([Act::redirect(302, &storage.url())]);
    let (data, error) = read(client(Network::default()).get(front.url()).bearer_auth("key")).await;
    assert!(error.is_none() && data == noise(1, SIZE));
    let with_key = |server: &Server| server.heads().concat().matches("Bearer key").count();
    assert_eq!((with_key(&front), with_key(&storage)), (2, 0));
}

#[tokio::test]
async fn only_a_strong_validator_allows_resuming() {
    const NOW: (&str, &str) = ("date", "Sun, 06 Nov 1994 08:49:37 GMT");
    const OLD: (&str, &str) = ("last-modified", "Sat, 05 Nov 1994 08:49:37 GMT");
    let cases: [(&[_], _); 5] = [
        (&[NOW, OLD], true),
        (&[], false),
        (&[("etag", "W/\"1\"")], false),
        (&[NOW, OLD, ("etag", "W/\"1\"")], false),
        (&[NOW, ("last-modified", NOW.1)], false),
    ];
    for (headers, resumes) in cases {
        assert_eq!(
            download(&[Serve { headers, ..CUT }, Serve { headers, ..WHOLE }], resumes).await,
            1 + usize::from(resumes)
        );
    }
}

#[tokio::test]
async fn a_redirect_may_change_the_query_only_under_an_entity_tag() {
    let moved = |headers| Serve { status: Some(302), headers, ..WHOLE };
    let (first, second) = (moved(&[("location", "/?id=1")]), moved(&[("location", "/?id=2")]));
    download(&[first, CUT, second, WHOLE], true).await;
    let headers = &[("last-modified", "Sat, 05 Nov 1994 08:49:37 GMT")];
    let other = Serve { headers, version: 2, ..WHOLE };
    let script = [first, Serve { headers, ..CUT }, second, other, second, other, second, other];
    download(&script, false).await;
}

#[tokio::test]
async fn a_decompressed_body_is_not_resumed() {
    let head =
        "HTTP/1.1 200 OK\r\netag: \"1\"\r\ncontent-encoding: gzip\r\ncontent-length: 500\r\n\r\n";
    // A gzip header, and the start of a stored block.
    let gzip = b"\x1f\x8b\x08\0\0\0\0\0\0\x03\x01\x00\x01\xff\xfestart";
    let server = Server::scripted([Act::Close([head.as_bytes(), gzip].concat())]);
    assert!(read(client(Network::default()).get(server.url())).await.1.is_some());
    assert_eq!(server.heads().len(), 1);
}

#[tokio::test]
async fn the_callers_own_range_is_respected() {
    for (network, second) in NETWORKS
        .into_iter()
        .flat_map(|network| [WHOLE, IGNORES_RANGE].map(|second| (network, second)))
    {
        let server = file_server(&[CUT, second]);
        let (data, error) =
            read(client(network).get(server.url()).header("range", "bytes=5000-29999")).await;
        assert!(error.is_none() && data == noise(1, SIZE).slice(5000..30_000));
        assert!(server.heads()[1].contains("-29999"));
    }
}

#[tokio::test]
async fn other_requests_are_sent_once() {
    let (retrying, bare) = (
        client(Network::default()),
        ClientWithMiddleware::from(Network::default().reqwest().build().unwrap()),
    );
    let server = file_server(&[CUT]);
    for request in [
        retrying.post(server.url()).idempotent(),
        retrying.get(server.url()).no_retry(),
        bare.get(server.url()),
    ] {
        assert!(read(request).await.1.unwrap().is_decode());
    }
    assert_eq!(server.heads().len(), 3);
}

#[tokio::test]
async fn a_failed_body_never_ends_cleanly() {
    let server = file_server(&[CUT, Serve { status: Some(404), ..WHOLE }]);
    let mut response = client(Network::default()).get(server.url()).send_resumable().await.unwrap();
    while response.chunk().await.is_ok_and(|chunk| chunk.is_some()) {}
    assert!(response.chunk().await.is_err());
}

#[tokio::test]
async fn any_run_of_cuts_gives_the_source_or_an_error() {
    let mut random = fastrand::Rng::with_seed(12);
    let cases = (0..40).map(|_| {
        let kinds = [
            WHOLE,
            WHOLE,
            IGNORES_RANGE,
            Serve { status: Some(503), ..WHOLE },
            Serve { version: 2, headers: &[("etag", "\"2\"")], ..WHOLE },
        ];
        let mut script: Vec<_> = (0..3)
            .map(|_| {
                let (cut_after, chunked) = (random.usize(..SIZE), random.bool());
                Serve { cut_after, chunked, ..kinds[random.usize(..5)] }
            })
            .collect();
        script[0] = Serve { cut_after: script[0].cut_after, chunked: script[0].chunked, ..WHOLE };
        script.push(WHOLE);
        let network = NETWORKS[random.usize(..2)];
        async move {
            let server = file_server(&script);
            let (data, error) = read(client(network).get(server.url())).await;
            assert!(
                noise(1, SIZE).starts_with(&data) && (data.len() == SIZE) == error.is_none(),
                "{script:?}"
            );
            assert!(
                error.is_none() || script.iter().any(|serve| serve.version == 2),
                "{error:?} in {script:?}"
            );
        }
    });
    stream::iter(cases).buffer_unordered(4).count().await;
}
