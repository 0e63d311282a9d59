//! Breaks a connection at a chosen byte.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use tokio::io::{self, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, DuplexStream};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Direction {
    Request,
    Response,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Harm {
    /// Shuts the stream down in good order.
    Fin,
    /// Drops the stream, which resets a socket that has zero linger.
    Reset,
    /// Flips this bit of the byte.
    Flip(u8),
}

#[derive(Clone, Copy, Debug)]
pub struct Fault {
    pub direction: Direction,
    pub offset: usize,
    pub harm: Harm,
}

impl Fault {
    /// Relays between `client` and the stream that `serve` is given, and says whether the offset was
    /// reached. Bytes count toward it while the flag that `serve` is given is set.
    pub async fn strike<F: Future<Output: Send> + Send + 'static>(
        self,
        client: impl AsyncRead + AsyncWrite,
        serve: impl FnOnce(DuplexStream, Arc<AtomicBool>) -> F,
        counting: bool,
    ) -> bool {
        let ((ours, theirs), counting) = (io::duplex(1 << 16), Arc::new(AtomicBool::new(counting)));
        // The server goes on with whatever reached it before the fault.
        tokio::spawn(serve(theirs, Arc::clone(&counting)));
        let (mut from_client, mut to_client) = io::split(client);
        let (mut from_server, mut to_server) = io::split(ours);
        let struck = AtomicBool::new(false);
        let flags = (&*counting, &struck);
        tokio::select! {
            _ = self.pump(Direction::Request, &mut from_client, &mut to_server, flags) => {}
            _ = self.pump(Direction::Response, &mut from_server, &mut to_client, flags) => {}
        }
        if self.harm != Harm::Reset && to_client.shutdown().await.is_ok() {
            let _ = io::copy(&mut from_client, &mut io::sink()).await;
        }
        struck.into_inner()
    }

    async fn pump(
        self,
        direction: Direction,
        from: &mut (impl AsyncRead + Unpin),
        to: &mut (impl AsyncWrite + Unpin),
        (counting, struck): (&AtomicBool, &AtomicBool),
    ) -> io::Result<()> {
        let (mut buffer, mut left) = (vec![0; 1 << 14], self.offset);
        loop {
            let length = from.read(&mut buffer).await?;
            let chunk = &mut buffer[..length];
            if chunk.is_empty() {
                return Ok(());
            }
            if direction == self.direction && counting.load(SeqCst) {
                if left < length {
                    struck.store(true, SeqCst);
                    let Harm::Flip(bit) = self.harm else {
                        to.write_all(&chunk[..left]).await?;
                        return to.flush().await;
                    };
                    chunk[left] ^= 1 << bit;
                    to.write_all(chunk).await?;
                    // A damaged length can leave both sides waiting, so the connection soon ends.
                    return tokio::time::timeout(super::ms(100), io::copy(from, to))
                        .await?
                        .map(drop);
                }
                left -= length;
            }
            to.write_all(chunk).await?;
            to.flush().await?;
        }
    }
}
