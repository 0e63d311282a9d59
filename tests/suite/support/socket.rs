//! Servers on loopback that misbehave in ways that wiremock cannot.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use http::{Request, Response};
use hyper::body::Incoming;
use hyper_util::rt::{TokioExecutor, TokioIo};
use reqwest::Body;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::{TcpSocket, TcpStream};
use tokio::task::{JoinHandle, JoinSet};
use tower::BoxError;

/// A port that is ours and refuses connections.
pub struct ClosedPort(TcpSocket);

impl ClosedPort {
    pub fn new() -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        Self(socket)
    }

    pub fn address(&self) -> SocketAddr {
        self.0.local_addr().unwrap()
    }

    pub fn url(&self) -> String {
        format!("http://{}/", self.address())
    }
}

/// What to do after reading an HTTP/1.1 request.
#[derive(Clone, Debug)]
pub enum Act {
    /// Sends this status, and these header lines, with a short body.
    Reply(u16, String),
    /// Sends these bytes and keeps the connection.
    Send(Vec<u8>),
    /// Sends these bytes and closes.
    Close(Vec<u8>),
    Reset,
    Hang,
    /// A 503 whose body never ends, with this pause between chunks.
    Endless(Duration),
}

impl Act {
    pub const CLOSE: Self = Self::Close(Vec::new());

    pub fn status(status: u16) -> Self {
        Self::Reply(status, String::new())
    }

    pub fn redirect(status: u16, to: &str) -> Self {
        Self::Reply(status, format!("location: {to}\r\n"))
    }
}

pub struct Server {
    pub address: SocketAddr,
    connections: Arc<AtomicUsize>,
    heads: Arc<Mutex<Vec<String>>>,
    task: JoinHandle<()>,
}

impl Server {
    /// `serve` is given each connection, and the number of earlier ones.
    pub fn raw<F>(serve: impl Fn(usize, TcpStream) -> F + Send + 'static) -> Self
    where
        F: Future<Output = Result<(), BoxError>> + Send + 'static,
    {
        Self::raw_on(ClosedPort::new(), Arc::default(), serve)
    }

    fn raw_on<F>(
        port: ClosedPort,
        heads: Arc<Mutex<Vec<String>>>,
        serve: impl Fn(usize, TcpStream) -> F + Send + 'static,
    ) -> Self
    where
        F: Future<Output = Result<(), BoxError>> + Send + 'static,
    {
        let listener = port.0.listen(1024).unwrap();
        let (address, connections) =
            (listener.local_addr().unwrap(), Arc::new(AtomicUsize::new(0)));
        let counter = Arc::clone(&connections);
        let task = tokio::spawn(async move {
            let mut tasks = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                stream.set_nodelay(true).unwrap();
                tasks.spawn(serve(counter.fetch_add(1, SeqCst), stream));
            }
        });
        Self { address, connections, heads, task }
    }

    /// Meets each request with the next act, and then repeats the last.
    pub fn scripted(script: impl Into<Vec<Act>>) -> Self {
        Self::scripted_on(ClosedPort::new(), script)
    }

    pub fn scripted_on(port: ClosedPort, script: impl Into<Vec<Act>>) -> Self {
        let (script, heads) = (script.into(), Arc::<Mutex<Vec<String>>>::default());
        Self::raw_on(port, Arc::clone(&heads), move |_, stream| {
            follow(stream, script.clone(), Arc::clone(&heads))
        })
    }

    /// A hyper server for HTTP/1.1 and h2. `handler` is given the number of earlier requests.
    pub fn http<F>(handler: impl Fn(usize, Request<Incoming>) -> F + Clone + Send + 'static) -> Self
    where
        F: Future<Output = Result<Response<Body>, BoxError>> + Send + 'static,
    {
        Self::http_on(ClosedPort::new(), handler)
    }

    pub fn http_on<F>(
        port: ClosedPort,
        handler: impl Fn(usize, Request<Incoming>) -> F + Clone + Send + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Response<Body>, BoxError>> + Send + 'static,
    {
        let heads = Arc::<Mutex<Vec<String>>>::default();
        Self::raw_on(port, Arc::clone(&heads), move |_, stream| {
            let (handler, heads) = (handler.clone(), Arc::clone(&heads));
            serve_http(stream, move |request| {
                let mut heads = heads.lock().unwrap();
                heads.push(format!("{} {:?}", request.method(), request.headers()));
                handler(heads.len() - 1, request)
            })
        })
    }

    pub fn url(&self) -> String {
        format!("http://{}/", self.address)
    }

    pub fn https_url(&self) -> String {
        format!("https://localhost:{}/", self.address.port())
    }

    pub fn connections(&self) -> usize {
        self.connections.load(SeqCst)
    }

    pub fn heads(&self) -> Vec<String> {
        self.heads.lock().unwrap().clone()
    }

    pub fn methods(&self) -> Vec<String> {
        self.heads().iter().map(|head| head.split(' ').next().unwrap().to_owned()).collect()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.task.abort();
    }
}

pub fn serve_http<F>(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    handler: impl Fn(Request<Incoming>) -> F + Send + 'static,
) -> futures_util::future::BoxFuture<'static, Result<(), BoxError>>
where
    F: Future<Output = Result<Response<Body>, BoxError>> + Send + 'static,
{
    let server = hyper_util::server::conn::auto::Builder::new(TokioExecutor::new());
    Box::pin(
        server
            .serve_connection(TokioIo::new(stream), hyper::service::service_fn(handler))
            .into_owned(),
    )
}

/// Reads one request that has a `Content-Length` or no body, and returns its head.
pub async fn read_request(stream: impl AsyncRead + Unpin) -> Result<String, BoxError> {
    let (mut stream, mut head) = (BufReader::new(stream), String::new());
    while !head.ends_with("\r\n\r\n") {
        if stream.read_line(&mut head).await? == 0 {
            return Err("closed".into());
        }
    }
    let length = head
        .lines()
        .find_map(|line| line.strip_prefix("content-length: "))
        .map_or(Ok(0), str::parse)?;
    stream.read_exact(&mut vec![0; length]).await?;
    Ok(head)
}

async fn follow(
    mut stream: TcpStream,
    script: Vec<Act>,
    heads: Arc<Mutex<Vec<String>>>,
) -> Result<(), BoxError> {
    loop {
        let head = read_request(&mut stream).await?;
        let act = {
            let mut heads = heads.lock().unwrap();
            heads.push(head);
            &script[heads.len().min(script.len()) - 1]
        };
        match act {
            Act::Reply(status, headers) => {
                stream
                    .write_all(
                        format!(
                            "HTTP/1.1 {status} X\r\n{headers}content-length: 3\r\n\r\n{status}"
                        )
                        .as_bytes(),
                    )
                    .await?;
            }
            Act::Send(bytes) => stream.write_all(bytes).await?,
            Act::Close(bytes) => return Ok(stream.write_all(bytes).await?),
            Act::Reset => return Ok(stream.set_zero_linger()?),
            Act::Hang => std::future::pending().await,
            Act::Endless(pause) => {
                stream.write_all(b"HTTP/1.1 503 X\r\ntransfer-encoding: chunked\r\n\r\n").await?;
                loop {
                    stream
                        .write_all(format!("4000\r\n{}\r\n", "x".repeat(0x4000)).as_bytes())
                        .await?;
                    tokio::time::sleep(*pause).await;
                }
            }
        }
    }
}
