//! Servers that bend the rules, or use what the rules allow.

use http::Response;

use super::*;

const TAG: (&str, &str) = ("etag", "\"1\"");
const OLD: (&str, &str) = ("last-modified", "Sat, 05 Nov 1994 08:49:37 GMT");
const CHUNKED: Serve = Serve { chunked: true, ..WHOLE };

/// A file in the second it was written, and a little later.
const FRESH: Serve = Serve { headers: &[TAG, OLD, ("date", OLD.1)], ..WHOLE };
const SETTLED: Serve =
    Serve { headers: &[TAG, OLD, ("date", "Sat, 05 Nov 1994 08:49:40 GMT")], ..WHOLE };

fn cut(serve: Serve) -> Serve {
    Serve { cut_after: CUT.cut_after, ..serve }
}

fn with(headers: &'static [(&str, &str)]) -> Serve {
    Serve { headers, ..WHOLE }
}

/// The heads of the requests of a download that completes.
async fn requests(script: &[Serve]) -> Vec<String> {
    let server = file_server(script);
    let (data, error) = read(client(Network::default()).get(server.url())).await;
    assert!(error.is_none() && data == noise(1, SIZE), "{error:?}");
    server.heads()
}

#[tokio::test]
async fn a_tag_needs_no_quotes() {
    let (dated, bare) = (with(&[("etag", "0x8D"), OLD]), with(&[("etag", "0x8D")]));
    assert!(requests(&[cut(dated), dated]).await[1].contains(r#""if-range": "Sat, 05"#));
    assert!(requests(&[cut(bare), bare]).await[1].contains(r#""if-range": "0x8D""#));
    assert_eq!(download(&[cut(bare), with(&[("etag", "\"0x8D\"")])], true).await, 2);
    let changed = Serve { version: 2, ..with(&[("etag", "0x8E"), OLD]) };
    assert_eq!(download(&[cut(dated), changed], false).await, 2);
    assert_eq!(download(&[cut(with(&[("etag", "\"\"")]))], false).await, 1);
}

#[tokio::test]
async fn a_range_may_start_early() {
    let blocks = Serve { range: |start, end| Some((start / 4096 * 4096, end)), ..WHOLE };
    assert_eq!(download(&[CUT, cut(blocks), blocks], true).await, 3);
}

#[tokio::test]
async fn a_range_may_omit_the_date_and_the_encoding() {
    assert_eq!(download(&[cut(with(&[OLD])), with(&[])], true).await, 2);
    let encoded = with(&[TAG, ("content-encoding", "compress")]);
    assert_eq!(download(&[cut(encoded), WHOLE], true).await, 2);

    // Neither omission lets other bytes through.
    download(&[cut(with(&[OLD])), Serve { version: 2, ..with(&[]) }], false).await;
    let plain = with(&[TAG, ("content-range", "bytes 10000-49999/*")]);
    download(&[cut(encoded), Serve { version: 2, ..plain }], false).await;
}

#[tokio::test]
async fn any_response_may_be_chunked() {
    for second in [WHOLE, CHUNKED, IGNORES_RANGE, Serve { range: |_, _| None, ..CHUNKED }] {
        assert_eq!(download(&[CUT, second], true).await, 2);
        for cut_after in [0, 10, 10_000, SIZE] {
            assert_eq!(download(&[Serve { cut_after, ..CHUNKED }, second], true).await, 2);
        }
    }
    assert!(requests(&[cut(CHUNKED), WHOLE]).await[1].contains("bytes=9936-"));
}

#[tokio::test]
async fn a_chunked_range_that_runs_past_its_end_is_never_a_success() {
    for range in ["bytes 10000-49999/50000", "bytes 10000-19999/50000", "bytes 10000-10009/50000"] {
        for network in NETWORKS {
            // It sends the file from its start, whatever range it names.
            let server = Server::http(move |earlier, request| async move {
                let serve = if earlier == 0 {
                    CUT
                } else {
                    Serve { range: |_, end| Some((0, end)), ..CHUNKED }
                };
                let mut response = serve.answer(request.headers())?;
                if response.status() == 206 {
                    response.headers_mut().insert("content-range", range.parse()?);
                }
                Ok(response)
            });
            let (data, error) = read(client(network).get(server.url())).await;
            assert!(error.is_some() || data == noise(1, SIZE), "{range}");
        }
    }
}

#[tokio::test]
async fn a_chunked_range_of_the_wrong_bytes_is_found_out_after_a_cut() {
    let headers = &[TAG, ("content-range", "bytes 10000-49999/50000")];
    let from_the_start = Serve { headers, range: |_, end| Some((0, end)), ..CHUNKED };
    let server = file_server(&[CUT, cut(from_the_start), WHOLE]);
    assert!(read(client(Network::default()).get(server.url())).await.1.is_some());
}

#[tokio::test]
async fn an_h2_stream_that_ends_short_of_its_length_is_resumed() {
    let server = Server::raw(|_, stream| async {
        let mut connection = h2::server::handshake(stream).await?;
        while let Some((request, mut respond)) = connection.accept().await.transpose()? {
            let (head, body) = WHOLE.answer(request.headers())?.into_parts();
            let mut data = http_body_util::BodyExt::collect(body).await?.to_bytes();
            data.truncate(20_000);
            let mut stream = respond.send_response(Response::from_parts(head, ()), false)?;
            stream.send_data(data, false)?;
            tokio::spawn(async move {
                tokio::time::sleep(ms(30)).await;
                stream.send_data(Bytes::new(), true)
            });
        }
        Ok(())
    });
    let (data, error) = read(client(Network::H2).get(server.url())).await;
    assert!(error.is_none() && data == noise(1, SIZE), "{error:?}");
}

#[tokio::test]
async fn a_fresh_file_is_read_again_and_compared() {
    for later in [FRESH, SETTLED] {
        assert_eq!(download(&[cut(FRESH), Serve { version: 2, ..later }], false).await, 2);
        assert!(requests(&[cut(FRESH), later]).await[1].contains("bytes=0-"));
    }
    // Comparing is progress only once the file has settled.
    assert_eq!(download(&[cut(FRESH), Serve { cut_after: 5000, ..FRESH }], false).await, 4);
    let heads = requests(&[cut(FRESH), Serve { cut_after: 2000, ..SETTLED }]).await;
    assert!(heads.len() == 26 && heads[2].contains("bytes=2000-"));
    assert!(requests(&[cut(SETTLED), SETTLED]).await[1].contains("bytes=10000-"));
}

#[tokio::test]
async fn no_encoding_is_asked_for_unless_the_caller_chose_one() {
    assert!(requests(&[CUT, WHOLE]).await.iter().all(|head| head.contains("\"identity\"")));
    let server = file_server(&[WHOLE]);
    read(client(Network::default()).get(server.url()).header("accept-encoding", "gzip")).await;
    assert!(server.heads()[0].contains(r#""accept-encoding": "gzip""#));
}

/// The file as gzip, in one stored block.
fn gzipped() -> Bytes {
    let (file, size) = (noise(1, SIZE), SIZE as u16);
    let step = |crc: u32, _| (crc >> 1) ^ (0xedb8_8320 * (crc & 1));
    let crc = !file.iter().fold(!0, |crc, &byte| (0..8).fold(crc ^ u32::from(byte), step));
    let block = [size.to_le_bytes(), (!size).to_le_bytes()].concat();
    let trailer = [crc.to_le_bytes(), u32::from(size).to_le_bytes()].concat();
    [&b"\x1f\x8b\x08\0\0\0\0\0\0\x03\x01"[..], &block, &file, &trailer].concat().into()
}

/// An object store sends what was uploaded, whatever encoding is asked for.
#[tokio::test]
async fn ranges_of_a_stored_gzip_file_are_not_joined_to_its_decompressed_start() {
    for (network, names_encoding) in NETWORKS.into_iter().flat_map(|it| [(it, true), (it, false)]) {
        let server = Server::http(move |earlier, request| async move {
            let (mut data, mut response) = (gzipped(), Response::builder().header(TAG.0, TAG.1));
            let range = request.headers().get("range");
            if range.is_none() || names_encoding {
                response = response.header("content-encoding", "gzip");
            }
            if let Some(range) = range {
                let start: usize =
                    range.to_str()?.trim_matches(|c: char| !c.is_ascii_digit()).parse()?;
                let range = format!("bytes {start}-{}/{}", data.len() - 1, data.len());
                (response, data) =
                    (response.status(206).header("content-range", range), data.slice(start..));
            }
            let body = if earlier == 0 { cut_after(data.slice(..10_000)) } else { streamed(data) };
            Ok(response.body(body)?)
        });
        let (data, error) = read(client(network).get(server.url())).await;
        assert!(error.is_none() && data == noise(1, SIZE), "{error:?}");
        assert_eq!(server.heads().len(), 4);
    }
}
