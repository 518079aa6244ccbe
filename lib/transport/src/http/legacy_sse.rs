//! The HTTP transport of 2024-11-05: requests by POST, and every reply on one event stream.

use std::sync::{Arc, LazyLock};

use httpd::{Budget, Exchange, Head, Refusal, Response};
use mcp::{Packet, sse, threads};

use super::feed::Feed;
use super::reply::Ping;
use super::sessions::{Opening, Sessions};
use super::site::{Caller, Site, Target};
use crate::outlet::Outlet;

/// Threads that run a call once its POST is acknowledged, so that the connection is free again.
static WORKERS: LazyLock<Budget> = LazyLock::new(|| Budget::new(64));
const PROXY_HEADERS: [&str; 7] = [
    "Forwarded",
    "Via",
    "X-Forwarded-For",
    "X-Forwarded-Host",
    "X-Forwarded-Prefix",
    "X-Forwarded-Proto",
    "X-Real-IP",
];

pub struct LegacySse {
    pub site: Arc<dyn Site>,
    pub sessions: Arc<Sessions>,
    pub ping: Ping,
}

impl LegacySse {
    /// The session lasts as long as this stream.
    pub fn open(&self, exchange: &mut Exchange, target: Target) -> Result<(), Refusal> {
        let session = self.sessions.open(Opening {
            id: config::secret::random_token(),
            name: target.name,
            server: self.site.connect(target, Caller::Session)?,
            // Its greeting is yet to come. The limit on connections bounds the sum of these.
            greeting_bytes: 0,
            is_trusted: exchange.is_trusted(),
            is_private: self.site.is_private(target),
            is_saved: false,
            resumes: None,
        })?;
        let url = format!("{}?sessionId={}", message_path(exchange.head), session.id);
        let _open = session.server.open_stream();
        session.feed.serve(exchange.respond(), &sse::frame("endpoint", url.as_bytes()), self.ping);
        self.sessions.close(&session);
        Ok(())
    }

    /// `running` is dropped when the packet's calls have ended.
    pub fn post(
        &self,
        exchange: &mut Exchange,
        target: Target,
        packet: Packet,
        running: impl Send + 'static,
    ) -> Result<(), Refusal> {
        let unnamed = || Refusal::new(400, "post to the URL in the stream's `endpoint` event");
        let id = target.get("sessionId").ok_or_else(unnamed)?;
        let session = self.sessions.find(target.name, &id, exchange.is_trusted());
        let session = session.ok_or_else(|| Refusal::new(404, "no such session; open a stream"))?;
        let (work, responder) = (session.session.admit(packet), exchange.respond());
        if work.is_empty() {
            responder.send(Response::empty(202));
            return Ok(());
        }
        let worker = WORKERS.take(1);
        let has_worker = worker.is_some();
        if !has_worker {
            // This connection's thread runs the call, and can read no other request meanwhile.
            responder.close_afterwards();
        }
        responder.send(Response::empty(202));
        let (held, owner) = ((worker, running, exchange.take_leases()), session.clone());
        let run = move || {
            let outlet: Arc<dyn Outlet> = Arc::new(Waiting(owner.feed.clone()));
            owner.session.run(work, &outlet, |reply| {
                if let Some(reply) = reply {
                    outlet.send(reply);
                }
            });
            drop(held);
        };
        if !has_worker {
            run();
        } else if threads::run(run).is_err() {
            // The end of its stream tells the client that no reply will come.
            self.sessions.close(&session);
        }
        Ok(())
    }
}

/// Behind a proxy, which may have taken a prefix off the path, it is relative to the stream's URL.
/// Otherwise it is absolute, since some clients resolve it against the origin alone.
fn message_path(head: &Head) -> String {
    let is_proxied = PROXY_HEADERS.iter().any(|name| head.header(name).is_some());
    match (is_proxied, head.path()) {
        (true, path) if path.ends_with('/') => "../message".into(),
        (true, _) => "message".into(),
        (false, path) => format!("/{}message", path.trim_matches('/').trim_end_matches("sse")),
    }
}

/// A call waits for a client that is slow to read, and so queues nothing.
struct Waiting(Arc<Feed>);

impl Outlet for Waiting {
    fn send(&self, json: Vec<u8>) {
        self.0.send_now(&json);
    }
}
