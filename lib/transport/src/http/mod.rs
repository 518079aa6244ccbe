//! Serves many servers behind one port, on Streamable HTTP and on the SSE transport of 2024.

mod access;
mod legacy_sse;
mod listeners;
mod replies;
mod route;
mod sessions;
mod streamable;
mod wire;

use std::collections::HashMap;
use std::io;
use std::net::TcpListener;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use mcp::Server;
use mcp::mirror::Mirrors;

pub use access::{Access, TokenRule};
pub use listeners::{addresses, bind};
use replies::Replies;
use sessions::Sessions;

/// What is behind the port.
pub trait Site: Send + Sync {
    /// The server at `/NAME`, or at `/NAME?agent=AGENT`.
    fn endpoint(&self, name: &str, agent: Option<&str>) -> Option<Endpoint>;

    /// The server for a new session or listen request or, where the endpoint has none for all, for
    /// the stateless client that goes by this name.
    fn server_for(
        &self,
        name: &str,
        agent: Option<&str>,
        _client: Option<&str>,
    ) -> Option<Arc<dyn Server>> {
        self.endpoint(name, agent)?.shared
    }

    /// What a GET of a path such as `/health` shows. `trusted` callers may see details.
    fn page(&self, path: &str, trusted: bool) -> Option<Page>;

    /// The bearer token. Without one, nobody is let in where it is needed.
    fn token(&self) -> Option<&str>;
}

pub struct Endpoint {
    /// Serves requests outside any session, unless each client needs a server of its own.
    pub shared: Option<Arc<dyn Server>>,
    /// Whether it needs the token even on loopback.
    pub private: bool,
    /// Whether it answers from memory. Other requests wait a few milliseconds if it does not.
    pub quick: bool,
}

pub struct Page {
    pub status: u16,
    /// With `Content-Type`.
    pub headers: Vec<(&'static str, String)>,
    pub body: Vec<u8>,
}

impl Page {
    pub fn json(status: u16, body: impl Into<Vec<u8>>) -> Page {
        Page {
            status,
            headers: vec![("Content-Type", "application/json".into())],
            body: body.into(),
        }
    }
}

pub struct Options {
    pub access: Access,
    /// Between comments on a quiet event stream.
    pub ping: Option<Duration>,
}

/// The running service.
pub struct Front {
    site: Arc<dyn Site>,
    access: Access,
    sessions: Sessions,
    replies: Replies,
    /// By endpoint.
    mirrors: Mutex<HashMap<String, Arc<Mirrors>>>,
    running_calls: AtomicUsize,
    stopping: AtomicBool,
}

impl Front {
    /// Serves on threads of its own.
    pub fn start(
        listeners: Vec<TcpListener>,
        site: Arc<dyn Site>,
        options: Options,
    ) -> io::Result<Arc<Front>> {
        let front = Arc::new(Front {
            site,
            access: options.access,
            sessions: Sessions::default(),
            replies: Replies::new(options.ping),
            mirrors: Mutex::default(),
            running_calls: AtomicUsize::new(0),
            stopping: AtomicBool::new(false),
        });
        for listener in listeners {
            let front = front.clone();
            wire::serve(listener, Arc::new(move |exchange, relief| front.route(exchange, relief)))?;
        }
        let keeper = front.clone();
        thread::Builder::new().name("heartbeat".into()).spawn(move || keeper.keep_house())?;
        Ok(front)
    }

    /// Refuses new calls, gives the running ones `grace` to finish, and ends all streams.
    pub fn stop(&self, grace: Duration) {
        self.stopping.store(true, SeqCst);
        wait_for(grace, || self.running_calls.load(SeqCst) == 0);
        self.replies.end_all();
        wait_for(Duration::from_secs(1), || self.replies.is_empty());
    }

    fn keep_house(&self) {
        const RELEASE_INTERVAL: Duration = Duration::from_secs(10);
        let mut released = Instant::now();
        loop {
            thread::sleep(self.replies.tick());
            self.replies.beat();
            self.sessions.expire();
            if released.elapsed() >= RELEASE_INTERVAL {
                crate::sys::heap::release_free_memory();
                released = Instant::now();
            }
        }
    }

    /// Holds off `stop` while `work` runs.
    fn counted(&self, work: impl FnOnce()) {
        self.running_calls.fetch_add(1, SeqCst);
        work();
        self.running_calls.fetch_sub(1, SeqCst);
    }
}

fn wait_for(limit: Duration, done: impl Fn() -> bool) {
    let deadline = Instant::now() + limit;
    while !done() && Instant::now() < deadline {
        thread::sleep(Duration::from_millis(5));
    }
}

/// Why a request is turned away before any server sees it.
struct Refusal {
    status: u16,
    reason: String,
}

fn refuse<T>(status: u16, reason: impl Into<String>) -> Result<T, Refusal> {
    Err(Refusal { status, reason: reason.into() })
}
