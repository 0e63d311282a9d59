//! `send_resumable` against nginx, alone and behind HAProxy.

use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use http_backoff::RetryRequestExt;
use reqwest::Response;
use tokio::time::sleep;

use crate::daemon::Daemon;
use crate::{ms, retrying};

const SIZE: usize = 24 << 20;
const SLOW: &str = "limit_rate 16m;";

/// Writes the file that nginx serves, and returns its bytes.
fn publish(nginx: &Daemon, seed: u64, modified: SystemTime) -> Vec<u8> {
    let mut file = vec![0; SIZE];
    fastrand::Rng::with_seed(seed).fill(&mut file);
    fs::write(nginx.path("file"), &file).unwrap();
    File::options().write(true).open(nginx.path("file")).unwrap().set_modified(modified).unwrap();
    file
}

fn yesterday() -> SystemTime {
    SystemTime::now() - Duration::from_secs(86_400)
}

/// Reads the body. After its first chunk nginx is killed, and it is started again after `meanwhile`.
async fn read_across_a_crash(
    mut response: Response,
    nginx: &mut Daemon,
    meanwhile: impl FnOnce(&Daemon),
) -> reqwest::Result<Vec<u8>> {
    let mut received = response.chunk().await?.unwrap().to_vec();
    nginx.kill();
    meanwhile(nginx);
    let restart = async {
        sleep(ms(500)).await;
        nginx.start().await;
    };
    let reading = async {
        while let Some(chunk) = response.chunk().await? {
            received.extend_from_slice(&chunk);
        }
        Ok(received)
    };
    tokio::join!(restart, reading).1
}

async fn sent_a_range(nginx: &Daemon) -> bool {
    sleep(ms(300)).await;
    fs::read_to_string(nginx.path("access.log")).unwrap().contains("\" 206 ")
}

#[tokio::test]
#[ignore = "needs nginx and haproxy"]
async fn an_h2_download_through_haproxy_survives_its_backend_being_killed() {
    let mut nginx = Daemon::nginx("", "", SLOW);
    let mut haproxy = Daemon::haproxy_binding("proto h2", nginx.port);
    let file = publish(&nginx, 1, yesterday());
    tokio::join!(nginx.start(), haproxy.start());
    let client = retrying(reqwest::Client::builder().http2_prior_knowledge());
    let response = client.get(haproxy.url("file")).send_resumable().await.unwrap();
    assert_eq!(response.version(), http::Version::HTTP_2);
    assert!(read_across_a_crash(response, &mut nginx, |_| ()).await.unwrap() == file);
    assert!(sent_a_range(&nginx).await);
}

#[tokio::test]
#[ignore = "needs nginx"]
async fn a_download_is_resumed_though_both_sides_have_gzip_on() {
    let mut nginx = Daemon::nginx("gzip on; gzip_types *;", "", SLOW);
    let file = publish(&nginx, 1, yesterday());
    nginx.start().await;
    let client = retrying(reqwest::Client::builder().gzip(true));
    let response = client.get(nginx.url("file")).send_resumable().await.unwrap();
    assert!(read_across_a_crash(response, &mut nginx, |_| ()).await.unwrap() == file);
    assert!(sent_a_range(&nginx).await);
}

#[tokio::test]
#[ignore = "needs nginx"]
async fn a_file_rewritten_within_the_second_of_its_tag_is_not_spliced() {
    let mut nginx = Daemon::nginx("", "", SLOW);
    nginx.start().await;
    // However slowly the test runs, nginx serves the file before this second is over.
    let second = SystemTime::now() + Duration::from_secs(60);
    publish(&nginx, 1, second);
    let client = retrying(reqwest::Client::builder());
    let response = client.get(nginx.url("file")).send_resumable().await.unwrap();
    let rewrite = |nginx: &Daemon| drop(publish(nginx, 2, second));
    let error = read_across_a_crash(response, &mut nginx, rewrite).await.err().unwrap();
    assert!(format!("{error:?}").contains("the resource has changed"), "{error:?}");
}
