//! What both HTTP transports do so that a call runs at most once, and is always answered.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use mcp::backpressure::Charge;
use mcp::mirror::{SESSION_HEADER, VERSION_HEADER};
use mcp::sync::Lock;
use mcp::{Error, Id, Message, Object, Packet, Request, Revision, encode, method, threads};
use ureq::Body;
use ureq::http::Response;

use super::endpoint::{Endpoint, Remote};
use super::refusal::HttpError;
use super::reply;
use super::request::{HttpRequest, is_greeting};
use crate::channel::Channel;
use crate::link::{Failure, Kind};
use crate::options::masked;

const PING_DEADLINE: Duration = Duration::from_secs(10);
/// Before each further attempt to deliver an answer.
const ANSWER_PAUSES: [Duration; 3] =
    [Duration::from_millis(250), Duration::from_secs(1), Duration::from_secs(4)];

pub struct Session {
    pub endpoint: Endpoint,
    pub channel: Arc<Channel>,
    /// Streamable HTTP has these two once it has shaken hands.
    pub id: OnceLock<String>,
    pub revision: OnceLock<Revision>,
    /// The server's open questions, each with the call on whose stream it came.
    questions: Mutex<HashMap<Id, Option<u64>>>,
}

impl Session {
    pub fn new(remote: &Remote, channel: &Arc<Channel>) -> Arc<Session> {
        let (id, revision, questions) = Default::default();
        let (endpoint, channel) = (Endpoint::new(remote), channel.clone());
        Arc::new(Session { endpoint, channel, id, revision, questions })
    }

    pub fn may_resend(&self) -> bool {
        self.channel.options.resend
    }

    pub fn send(&self, mut request: HttpRequest) -> Result<Response<Body>, HttpError> {
        if let Some(id) = self.id.get() {
            request = request.header(SESSION_HEADER, id);
        }
        if let Some(revision) = self.revision.get() {
            request = request.header(VERSION_HEADER, revision.name());
        }
        self.endpoint.send(&request, &self.channel.options)
    }

    /// Posts a request in a session that the server may have forgotten.
    ///
    /// Servers refuse a forgotten session and a failed call with the same statuses and codes, and
    /// only the first may be sent again. It is the first if a ping is refused in the same way.
    pub fn send_checked(&self, id: u64, request: HttpRequest) -> Result<Response<Body>, HttpError> {
        let needs_check = self.may_resend() && !is_greeting(request.operation);
        let mut refusal = match self.send(request) {
            Err(refusal) if needs_check && refusal.failure.kind == Kind::Unknown => refusal,
            other => return other,
        };
        refusal.is_answer = match self.ping(id) {
            Err(ping) if ping.code() == Some(Error::METHOD_NOT_FOUND) => true,
            Err(ping) if (ping.status, ping.code()) == (refusal.status, refusal.code()) => {
                return Err(refusal.failure.into());
            }
            Err(ping) if ping.failure.kind == Kind::Unknown => {
                self.channel.retire();
                refusal.is_answer
            }
            _ => true,
        };
        refusal.failure.kind = Kind::Unfit;
        Err(refusal)
    }

    /// Its id is no call's, so the channel passes over a reply that comes on the session's stream.
    pub fn ping(&self, after: u64) -> Result<Response<Body>, HttpError> {
        let ping = format!(r#"{{"jsonrpc":"2.0","id":"ping-{after}","method":"ping"}}"#);
        let ping = HttpRequest::post(method::PING, ping.as_bytes());
        self.send(HttpRequest { deadline: Some(PING_DEADLINE), is_background: true, ..ping })
    }

    /// Passes on what the server sent. `origin` is the call on whose own stream it came.
    pub fn receive(&self, mut packet: Packet, charge: Charge, origin: Option<u64>) {
        let messages = match &mut packet {
            Packet::One(message) => std::slice::from_mut(message),
            Packet::Batch(messages) => messages,
        };
        for message in messages.iter_mut().flatten() {
            match message {
                Message::Response(_, Err(error)) => {
                    error.message = masked(&error.message, &self.endpoint.secrets());
                }
                Message::Request(id, request) if request.method != method::PING => {
                    self.questions.locked().insert(id.clone(), origin);
                }
                Message::Notification(notice) if notice.method == method::CANCELLED => {
                    if let Some(id) = notice.params.get::<Id>("requestId") {
                        self.questions.locked().remove(&id);
                    }
                }
                _ => {}
            }
        }
        self.channel.receive(packet, charge, origin);
    }

    /// Posts a notification, or the answer to a question of the server's.
    pub fn deliver(&self, json: &[u8]) -> Result<(), Error> {
        let asker = match Packet::parse(json) {
            Packet::One(Ok(Message::Response(Some(id), _))) => self.questions.locked().remove(&id),
            _ => None,
        };
        let Some(asker) = asker else {
            return self.post_notice("a notification", json).map_err(|it| it.failure.error);
        };
        let Err(refusal) = self.post_answer(json) else { return Ok(()) };
        let cause = refusal.failure.error;
        let error = Error::unavailable(format!("the server's question stays open, since {cause}"));
        self.abandon(asker, &error);
        Err(error)
    }

    pub fn deliver_later(self: &Arc<Self>, json: Vec<u8>) {
        let session = self.clone();
        let _ = threads::run(move || drop(session.deliver(&json)));
    }

    fn post_notice(&self, operation: &str, json: &[u8]) -> Result<(), HttpError> {
        let mut notice = HttpRequest::notice(operation, json);
        if self.channel.is_stateless() {
            notice = notice.header(VERSION_HEADER, Revision::STATELESS.name());
        }
        reply::start(self.send(notice)?.into_body());
        Ok(())
    }

    /// An answer names its question, so a server that gets it twice uses it once.
    fn post_answer(&self, json: &[u8]) -> Result<(), HttpError> {
        let mut pauses = ANSWER_PAUSES.into_iter();
        loop {
            let Err(refusal) = self.post_notice("the answer", json) else { return Ok(()) };
            // The endpoint has waited already, if the server said for how long.
            match pauses.next() {
                Some(pause) if refusal.is_transient() && refusal.retry_after.is_none() => {
                    self.endpoint.closed.sleep(pause).map_err(Failure::lost)?;
                }
                _ => return Err(refusal),
            }
        }
    }

    /// Fails the call that waits for an answer that will never come, or all if that is unknown.
    fn abandon(&self, call: Option<u64>, error: &Error) {
        let Some(call) = call else { return self.channel.fail_all(error) };
        if self.channel.is_awaited(call) {
            self.channel.end(call, Err(Failure::lost(error.clone())));
            let cancel = Request::new(method::CANCELLED, Object::new().with("requestId", &call));
            let _ = self.post_notice("a notification", &encode::notification(&cancel));
        }
        if let Ok(link) = self.channel.link() {
            link.release_streams();
        }
    }
}
