//! The only module that knows `tiny_http`.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use mcp::sync::{Lock, Lookout};
use mcp::{Error, MAX_MESSAGE_BYTES, sse};

use super::{Page, Refusal, refuse};
use crate::sys;
use crate::workers::{self, Next, Relief, Source};

const SEND_TIMEOUT: Duration = Duration::from_secs(30);
const SPARE_WORKER_LIFE: Duration = Duration::from_secs(5);
const RECOVERY_PAUSE: Duration = Duration::from_millis(100);

/// Handles one request, and calls for relief before anything that may take long.
pub type Handler = Arc<dyn Fn(Exchange, Relief) + Send + Sync>;

pub fn serve(listener: TcpListener, handler: Handler) -> io::Result<()> {
    sys::allow_descriptors(4 * Acceptor::MAX_WORKERS);
    sys::tune_listener(&listener, SEND_TIMEOUT)?;
    listener.set_nonblocking(false)?;
    accept(Arc::new(listener), handler)
}

fn accept(listener: Arc<TcpListener>, handler: Handler) -> io::Result<()> {
    let socket = listener.try_clone()?;
    // On a thread of its own, since `tiny_http`'s threads inherit this and workers should not.
    let start = move || {
        sys::never_preempt();
        tiny_http::Server::from_listener(socket, None).map_err(io::Error::other)
    };
    let started = thread::Builder::new().name("connection".into()).spawn(start)?.join();
    let server = started.map_err(|_| io::Error::other("out of threads"))??;
    let (replaced, lookout, regular) = Default::default();
    let acceptor = Acceptor { server, listener, handler, replaced, lookout, regular };
    thread::Builder::new().name("worker".into()).spawn(move || workers::drain(&acceptor)).map(drop)
}

struct Acceptor {
    server: tiny_http::Server,
    listener: Arc<TcpListener>,
    handler: Handler,
    replaced: AtomicBool,
    lookout: Lookout,
    regular: Mutex<Regular>,
}

/// The connection that made the latest request.
#[derive(Default)]
struct Regular {
    address: Option<SocketAddr>,
    last_visit: Option<Instant>,
    streak: usize,
}

impl Regular {
    /// Returns whether this is a program calling in a loop, with nobody else about.
    fn visits(&mut self, address: Option<SocketAddr>) -> bool {
        let now = Instant::now();
        let is_back = self.last_visit.is_some_and(|last| now - last < Duration::from_millis(1));
        let streak = if is_back && self.address == address { self.streak + 1 } else { 0 };
        *self = Regular { address, last_visit: Some(now), streak };
        streak >= 10
    }
}

impl Source for Acceptor {
    type Job = io::Result<tiny_http::Request>;
    const MAX_WORKERS: usize = 4096;
    const HAS_QUICK_JOBS: bool = true;

    fn next(&self, alone: bool) -> Next<Self::Job> {
        let poll = || self.server.try_recv().transpose();
        let sleep = || self.server.recv_timeout(SPARE_WORKER_LIFE).transpose();
        let job = if alone { self.lookout.wait(poll, sleep) } else { sleep() };
        match job {
            Some(job) => Next::Job(job),
            None if self.has_stalled() => Next::Job(Err(io::Error::other("out of threads"))),
            None => Next::Quiet,
        }
    }

    fn run(&self, job: Self::Job, relief: Relief) {
        match job {
            Ok(request) => {
                // A connection sends one request at a time, so nobody waits behind a lone caller.
                let is_alone = self.regular.locked().visits(request.remote_addr().copied());
                let exchange = Exchange { request, extra_headers: Vec::new() };
                (self.handler)(exchange, if is_alone { &|| true } else { relief });
            }
            Err(cause) => self.recover(&cause),
        }
    }
}

impl Acceptor {
    /// When `tiny_http` cannot start a thread, its accepting ends without a word.
    fn has_stalled(&self) -> bool {
        let still_waiting = |_| {
            let waiting = !self.replaced.load(Relaxed) && sys::has_callers(&self.listener);
            waiting.then(|| thread::sleep(RECOVERY_PAUSE)).is_some()
        };
        (0..10).all(still_waiting)
    }

    /// An error ends `tiny_http`'s accepting for good. Its open connections stay with us, and a
    /// successor takes the new ones as soon as there are descriptors and threads to spare.
    fn recover(&self, cause: &io::Error) {
        if self.replaced.swap(true, Relaxed) {
            return;
        }
        mcp::log::line("http", format_args!("cannot accept connections for now: {cause}"));
        let has_room =
            || (0..8).map(|_| self.listener.try_clone()).collect::<io::Result<Vec<_>>>().is_ok();
        thread::sleep(RECOVERY_PAUSE);
        while !has_room()
            || !has_threads()
            || accept(self.listener.clone(), self.handler.clone()).is_err()
        {
            thread::sleep(RECOVERY_PAUSE);
        }
    }
}

/// Whether there are enough to spare for a `tiny_http` server, which panics otherwise.
fn has_threads() -> bool {
    let spare = |_| thread::Builder::new().spawn(|| thread::sleep(RECOVERY_PAUSE));
    let threads: io::Result<Vec<_>> = (0..8).map(spare).collect();
    threads.is_ok_and(|threads| threads.into_iter().all(|thread| thread.join().is_ok()))
}

/// A request that awaits its response.
pub struct Exchange {
    request: tiny_http::Request,
    extra_headers: Vec<(&'static str, String)>,
}

impl Exchange {
    pub fn method(&self) -> &str {
        self.request.method().as_str()
    }

    pub fn path(&self) -> &str {
        self.request.url().split('?').next().unwrap_or_default()
    }

    pub fn query(&self, key: &str) -> Option<String> {
        let (_, query) = self.request.url().split_once('?')?;
        form_urlencoded::parse(query.as_bytes())
            .find(|(name, _)| name == key)
            .map(|(_, value)| value.into_owned())
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        let mut headers = self.request.headers().iter();
        headers
            .find(|header| header.field.as_str().as_str().eq_ignore_ascii_case(name))
            .map(|header| header.value.as_str())
    }

    /// Adds a header to the response, whichever that will be.
    pub fn add_header(&mut self, name: &'static str, value: impl Into<String>) {
        self.extra_headers.push((name, value.into()));
    }

    pub fn body_length(&self) -> Option<usize> {
        self.request.body_length()
    }

    pub fn read_body(&mut self) -> Result<Vec<u8>, Refusal> {
        let declared = self.body_length();
        let too_large = || refuse(413, Error::too_large().message);
        if declared.is_some_and(|length| length > MAX_MESSAGE_BYTES) {
            return too_large();
        }
        // With `Connection: upgrade` the reader is the bare socket, so it is we who must stop.
        let chunked = self.header("Transfer-Encoding").is_some();
        let limit = declared.unwrap_or(if chunked { MAX_MESSAGE_BYTES + 1 } else { 0 });
        let mut body = vec![0; declared.unwrap_or(0)];
        let mut reader = self.request.as_reader().take(limit as u64);
        match reader.read_exact(&mut body).and_then(|()| reader.read_to_end(&mut body)) {
            Ok(_) if body.len() > MAX_MESSAGE_BYTES => too_large(),
            Ok(_) => Ok(body),
            Err(cause) => refuse(400, format!("cannot read the request's body: {cause}")),
        }
    }

    /// Responds even if the body is unread, which `into_responder` would wait for.
    pub fn show(self, page: Page) {
        let mut response = tiny_http::Response::from_data(page.body).with_status_code(page.status);
        for (name, value) in self.extra_headers.into_iter().chain(page.headers) {
            tiny_http::Header::from_bytes(name, value)
                .into_iter()
                .for_each(|header| response.add_header(header));
        }
        // The client may be gone, and then there is nobody to tell.
        let _ = self.request.respond(response);
    }

    pub fn into_responder(self) -> Responder {
        Responder { writer: self.request.into_writer(), headers: self.extra_headers }
    }
}

/// Writes a response by hand: `tiny_http`'s own way takes several writes, and cannot stream.
pub struct Responder {
    writer: Box<dyn Write + Send>,
    headers: Vec<(&'static str, String)>,
}

impl Responder {
    /// JSON, or nothing.
    pub fn send(&mut self, status: u16, json: &[u8]) -> io::Result<()> {
        const WORTH_COPYING: usize = 128 << 10;
        let (together, apart) =
            if json.len() <= WORTH_COPYING { (json, &[][..]) } else { (&[][..], json) };
        let mut bytes = self.head(status, together.len());
        if !json.is_empty() {
            bytes.extend_from_slice(b"Content-Type: application/json\r\n");
        }
        write!(bytes, "Content-Length: {}\r\n\r\n", json.len())?;
        bytes.extend_from_slice(together);
        self.writer.write_all(&bytes)?;
        self.write(apart)
    }

    pub fn open_stream(&mut self) -> io::Result<()> {
        let mut bytes = self.head(200, 0);
        write!(bytes, "Content-Type: {}\r\nTransfer-Encoding: chunked\r\n", sse::CONTENT_TYPE)?;
        bytes.extend_from_slice(b"Cache-Control: no-cache\r\nX-Accel-Buffering: no\r\n\r\n");
        self.write(&bytes)
    }

    /// An empty chunk ends the stream.
    pub fn chunk(&mut self, data: &[u8]) -> io::Result<()> {
        self.write(&[format!("{:x}\r\n", data.len()).as_bytes(), data, b"\r\n"].concat())
    }

    fn head(&self, status: u16, room: usize) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(256 + room);
        let reason = tiny_http::StatusCode(status).default_reason_phrase();
        let _ = write!(bytes, "HTTP/1.1 {status} {reason}\r\n");
        for (name, value) in &self.headers {
            let _ = write!(bytes, "{name}: {value}\r\n");
        }
        bytes
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.writer.write_all(bytes)?;
        self.writer.flush()
    }
}
