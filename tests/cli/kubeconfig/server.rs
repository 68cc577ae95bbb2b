//! Loopback servers that record what they are sent.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use rustls::pki_types::CertificateDer;
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig, ServerConnection, StreamOwned};
use serde_json::{Value, json};

use super::pki::{Authority, Pair};

#[derive(Clone, Debug, Default)]
pub struct Request {
    pub target: String,
    /// Each as `name: value`, with the name in lower case.
    pub headers: Vec<String>,
    pub body: String,
    pub certificate: Option<CertificateDer<'static>>,
}

impl Request {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find_map(|header| header.strip_prefix(name)?.strip_prefix(": "))
    }

    pub fn read(stream: &mut impl BufRead) -> io::Result<Self> {
        let mut lines = stream.lines();
        let first = lines.next().ok_or(io::ErrorKind::UnexpectedEof)??;
        let target = first.split(' ').nth(1).unwrap_or_default().to_owned();
        let mut request = Self { target, ..Self::default() };
        for line in lines {
            let line = line?;
            let Some((name, value)) = line.split_once(':') else { break };
            request.headers.push(format!("{}:{value}", name.to_lowercase()));
        }
        let length = request.header("content-length").map_or(0, |length| length.parse().unwrap());
        let mut body = vec![0; length];
        stream.read_exact(&mut body)?;
        Ok(Self { body: String::from_utf8_lossy(&body).into_owned(), ..request })
    }
}

pub struct Reply {
    code: u16,
    headers: String,
    body: Vec<u8>,
}

impl Reply {
    pub fn bytes(code: u16, body: Vec<u8>) -> Self {
        Self { code, headers: String::new(), body }
    }

    pub fn json(code: u16, body: &Value) -> Self {
        Self::bytes(code, body.to_string().into_bytes())
    }

    pub fn status(code: u16, reason: &str) -> Self {
        let status = json!({"kind": "Status", "apiVersion": "v1", "status": "Failure",
                            "code": code, "reason": reason, "message": reason});
        Self::json(code, &status)
    }

    /// Ends either program at its first question about an object.
    pub fn forbid(request: &Request) -> Self {
        if request.target.starts_with("/version") {
            return Self::json(200, &json!({"major": "1", "minor": "34", "gitVersion": "v1.34.0"}));
        }
        Self::status(403, "Forbidden")
    }

    pub fn header(mut self, line: &str) -> Self {
        self.headers += &format!("{line}\r\n");
        self
    }
}

pub struct Server {
    pub url: String,
    pub address: SocketAddr,
    requests: Arc<Mutex<Vec<Request>>>,
    threads: Threads,
}

pub trait Answer: Fn(&Request) -> Reply + Send + Sync + 'static {}

impl<F: Fn(&Request) -> Reply + Send + Sync + 'static> Answer for F {}

impl Server {
    pub fn plain(answer: impl Answer) -> Self {
        Self::start(None, answer)
    }

    /// Like an API server, it asks for a client certificate and goes on without one.
    #[expect(deprecated, reason = "ring is the only provider in this build")]
    pub fn tls(own: &Pair, clients: &Authority, answer: impl Answer) -> Self {
        let mut roots = RootCertStore::empty();
        roots.add(clients.der()).unwrap();
        let verifier = WebPkiClientVerifier::builder(roots.into()).allow_unauthenticated().build().unwrap();
        let config = ServerConfig::builder().with_client_cert_verifier(verifier);
        Self::start(Some(config.with_single_cert(vec![own.der()], own.key_der()).unwrap().into()), answer)
    }

    fn start(tls: Option<Arc<ServerConfig>>, answer: impl Answer) -> Self {
        let scheme = if tls.is_some() { "https" } else { "http" };
        let requests = Arc::new(Mutex::new(Vec::new()));
        let log = requests.clone();
        let threads = Threads::default();
        let address = listen_tracking(threads.clone(), move |mut socket| {
            let record = |request: Request| {
                log.lock().unwrap().push(request.clone());
                answer(&request)
            };
            let Some(config) = &tls else { return converse(socket, record) };
            let mut session = ServerConnection::new(config.clone()).unwrap();
            session.complete_io(&mut socket)?;
            let certificate = session.peer_certificates().map(|chain| chain[0].clone());
            let stream = StreamOwned::new(session, socket);
            converse(stream, |request| record(Request { certificate: certificate.clone(), ..request }))
        });
        Self { url: format!("{scheme}://{address}"), address, requests, threads }
    }

    /// Waits for the last requests of a program that has exited, which would count as the next one's.
    pub fn settle(&self) {
        // Connections are accepted in order, so once this one is served, all earlier ones have a thread.
        let mut last = TcpStream::connect(self.address).unwrap();
        last.shutdown(Shutdown::Write).unwrap();
        last.read_to_end(&mut Vec::new()).unwrap();
        for thread in std::mem::take(&mut *self.threads.lock().unwrap()) {
            // Every conversation ends in an error, when its client hangs up.
            let _ = thread.join().unwrap();
        }
    }

    /// The requests since the last call.
    pub fn take(&self) -> Vec<Request> {
        std::mem::take(&mut self.requests.lock().unwrap())
    }
}

/// Serves each connection in a thread, until the tests end.
pub fn listen(serve: impl Fn(TcpStream) -> io::Result<()> + Send + Sync + 'static) -> SocketAddr {
    listen_tracking(Threads::default(), serve)
}

type Threads = Arc<Mutex<Vec<JoinHandle<io::Result<()>>>>>;

fn listen_tracking(
    threads: Threads,
    serve: impl Fn(TcpStream) -> io::Result<()> + Send + Sync + 'static,
) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let serve = Arc::new(serve);
    thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            let serve = serve.clone();
            let mut threads = threads.lock().unwrap();
            threads.push(thread::spawn(move || socket.set_nodelay(true).and_then(|()| serve(socket))));
        }
    });
    address
}

fn converse(stream: impl Read + Write, answer: impl Fn(Request) -> Reply) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    loop {
        let Reply { code, headers, body } = answer(Request::read(&mut stream)?);
        let head = format!(
            "HTTP/1.1 {code} -\r\nContent-Type: application/json\r\nContent-Length: {}\r\n{headers}\r\n",
            body.len()
        );
        stream.get_mut().write_all(&[head.into_bytes(), body].concat())?;
        stream.get_mut().flush()?;
    }
}
