//! Streamable HTTP: each request is a POST, answered with JSON or on a stream of its own.

use std::collections::HashMap;
use std::io::Read;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use mcp::mirror::{SESSION_HEADER, VERSION_HEADER};
use mcp::sse::Resume;
use mcp::sync::{Lock, Mailbox};
use mcp::{Cancel, Error, MAX_MESSAGE_BYTES, Packet, Revision, method};
use net::Abort;
use ureq::Body;
use ureq::http::Response;

use super::Remote;
use super::http::{self, Endpoint, Errand, Refusal};
use crate::link::{Envelope, Failure, Kind, Link};
use crate::router::Router;
use crate::shutdown::Chore;
use crate::threads;

const DEFAULT_RETRY: Duration = Duration::from_secs(1);
const MIN_RETRY: Duration = Duration::from_millis(50);
const MAX_RETRY: Duration = Duration::from_secs(30);
/// Some servers send a stream's headers only with its first event.
const LISTEN_PATIENCE: Duration = Duration::from_millis(200);
const FAREWELL_DEADLINE: Duration = Duration::from_secs(2);

struct Streamable {
    endpoint: Endpoint,
    router: Arc<Router>,
    session: OnceLock<String>,
    revision: OnceLock<Revision>,
    streams: Mutex<HashMap<u64, Abort>>,
    closed: Cancel,
}

pub fn open(remote: &Remote, router: &Arc<Router>) -> Arc<dyn Link> {
    let (session, revision, streams, closed) = Default::default();
    Arc::new(Arc::new(Streamable {
        endpoint: Endpoint::new(remote),
        router: router.clone(),
        session,
        revision,
        streams,
        closed,
    }))
}

impl Streamable {
    fn in_session(&self, mut errand: Errand) -> Result<Response<Body>, Refusal> {
        if let Some(session) = self.session.get() {
            errand = errand.header(SESSION_HEADER, session);
        }
        if let Some(revision) = self.revision.get() {
            errand = errand.header(VERSION_HEADER, revision.name());
        }
        self.endpoint.send(&self.router, errand)
    }

    /// Succeeds once the reply has gone to the router, or nobody waits for it.
    fn exchange(&self, id: u64, json: Vec<u8>, about: Envelope) -> Result<(), Refusal> {
        let mut errand = Errand::post(about.method, &json);
        if let Some(mirrored) = about.mirrored {
            errand = errand.header(VERSION_HEADER, Revision::STATELESS.name());
            errand.headers.extend(mirrored);
        }
        let response = self.in_session(errand).map_err(|refusal| self.cross_check(id, refusal))?;
        drop(json);
        let session =
            response.headers().get(SESSION_HEADER).and_then(|session| session.to_str().ok());
        if let Some(session) = session.filter(|_| about.method == method::INITIALIZE) {
            self.session.get_or_init(|| session.to_owned());
        }
        if http::is_event_stream(&response) {
            self.follow(id, response)
        } else {
            self.read_reply(id, response)
        }
    }

    /// Servers refuse a forgotten session and a failed call with the same statuses and codes, and
    /// only the first may be sent again. A ping in the same session tells them apart.
    fn cross_check(&self, id: u64, refusal: Refusal) -> Refusal {
        let has_shaken_hands = self.revision.get().is_some();
        if refusal.failure.kind != Kind::Unknown
            || !has_shaken_hands
            || !self.router.home.options.resend
        {
            return refusal;
        }
        let ping = format!(r#"{{"jsonrpc":"2.0","id":"ping-{id}","method":"ping"}}"#);
        match self.in_session(Errand { optional: true, ..Errand::notice(ping.as_bytes()) }) {
            Err(again) if again.failure.kind == Kind::Unknown => refusal.failure.into(),
            _ => Refusal {
                failure: Failure { kind: Kind::Unfit, ..refusal.failure },
                error: refusal.error,
                is_answer: true,
            },
        }
    }

    fn read_reply(&self, id: u64, response: Response<Body>) -> Result<(), Refusal> {
        let mut json =
            Vec::with_capacity(response.body().content_length().unwrap_or(0).min(1 << 20) as usize);
        let read = response
            .into_body()
            .into_reader()
            .take(MAX_MESSAGE_BYTES as u64 + 1)
            .read_to_end(&mut json);
        if read.map_err(|cause| lost(format!("the reply broke off: {cause}")))? > MAX_MESSAGE_BYTES
        {
            return Err(lost(format!("the reply was dropped: {}", Error::too_large())).into());
        }
        self.router.receive(Packet::from_server(&json), Some(id));
        if self.router.is_awaited(id) {
            let error = Error::unavailable(
                "the reply is not MCP; check the URL's path and the server's `type`",
            );
            return Err(Failure { kind: Kind::Unfit, error }.into());
        }
        Ok(())
    }

    /// Reads a call's stream. A handshake-era server may close it and expect us back.
    fn follow(&self, id: u64, response: Response<Body>) -> Result<(), Refusal> {
        let mut resume = Resume::default();
        let mut cause = self.relay(response, Some(id), &mut resume);
        while self.router.is_awaited(id) {
            let resumable = resume.last_id.is_some()
                && self.revision.get().is_some()
                && self.router.home.options.resend;
            if !resumable {
                return Err(lost(format!("the reply broke off: {cause}")).into());
            }
            self.closed
                .sleep(resume.retry.unwrap_or(DEFAULT_RETRY).clamp(MIN_RETRY, MAX_RETRY))
                .map_err(Failure::lost)?;
            // Whatever is refused now, the call may have run.
            let response = self.reopen(&resume).map_err(|refusal| {
                lost(format!("the reply broke off, and {}", refusal.failure.error))
            })?;
            if !http::is_event_stream(&response) {
                return Err(lost(format!("the reply broke off: {cause}")).into());
            }
            cause = self.relay(response, Some(id), &mut resume);
        }
        Ok(())
    }

    fn reopen(&self, resume: &Resume) -> Result<Response<Body>, Refusal> {
        let errand = Errand { optional: true, ..Errand::stream("opening the event stream") };
        self.in_session(
            resume.last_id.iter().fold(errand, |errand, id| errand.header("Last-Event-ID", id)),
        )
    }

    /// Passes a stream's messages to the router, and says how it ended.
    fn relay(&self, response: Response<Body>, origin: Option<u64>, resume: &mut Resume) -> String {
        let mut events = http::events(response);
        events.resume = resume.clone();
        let cause = loop {
            match events.next_event() {
                Ok(Some(event)) if event.is_message() => {
                    self.router.receive(Packet::from_server(&event.data), origin)
                }
                Ok(Some(_)) => {}
                Ok(None) => break "the server closed the stream".to_owned(),
                Err(cause) => break cause.to_string(),
            }
        };
        *resume = events.resume;
        cause
    }

    /// Keeps the session's own stream open, if the server offers one.
    fn attend(&self, opened: &Mailbox<()>) {
        let (mut resume, mut pause, mut offered) = (Resume::default(), DEFAULT_RETRY, false);
        loop {
            let response = self.reopen(&resume);
            opened.offer((), 1);
            match response {
                Ok(response) if http::is_event_stream(&response) => {
                    self.relay(response, None, &mut resume);
                    (pause, offered) =
                        (resume.retry.unwrap_or(DEFAULT_RETRY).max(LISTEN_PATIENCE), true);
                }
                Err(refusal) if refusal.failure.kind != Kind::Unknown => pause *= 2,
                // A stream that was there and is now unknown went with its session.
                _ if offered => return self.router.retire(),
                _ => return,
            }
            pause = pause.min(MAX_RETRY);
            if self.closed.sleep(pause).is_err() {
                return;
            }
        }
    }
}

fn lost(cause: String) -> Failure {
    Failure::lost(Error::unavailable(cause))
}

impl Link for Arc<Streamable> {
    fn request(&self, id: u64, json: Vec<u8>, about: Envelope) {
        let (this, abort) = (self.clone(), Abort::default());
        self.streams.locked().insert(id, abort.clone());
        let (method, mirrored) = (about.method.to_owned(), about.mirrored);
        let exchange = move || {
            let about = Envelope { method: &method, mirrored };
            if let Err(refusal) = abort.watch(|| this.exchange(id, json, about))
                && this.router.is_awaited(id)
            {
                this.router.end(id, refusal.into_ending());
            }
            this.streams.locked().remove(&id);
        };
        if let Err(cause) = threads::run(exchange) {
            self.streams.locked().remove(&id);
            self.router.end(id, Err(Failure::lost(cause)));
        }
    }

    fn send(&self, json: Vec<u8>) -> Result<(), Error> {
        self.in_session(Errand::notice(&json))
            .map(http::discard)
            .map_err(|refusal| refusal.failure.error)
    }

    fn post(&self, json: Vec<u8>) {
        let this = self.clone();
        let _ = threads::run(move || drop(this.send(json)));
    }

    fn close(&self) {
        self.closed.cancel();
        self.streams.locked().values().for_each(Abort::abort);
        if self.session.get().is_some() {
            let (this, chore) = (self.clone(), Chore::begin());
            let deadline = Some(FAREWELL_DEADLINE);
            let errand = Errand {
                operation: "ending the session",
                method: "DELETE",
                deadline,
                optional: true,
                ..Errand::default()
            };
            let _ = threads::run(move || drop((this.in_session(errand), chore)));
        }
    }

    fn has_streams(&self) -> bool {
        true
    }

    fn release_streams(&self) {
        self.streams
            .locked()
            .iter()
            .filter(|(id, _)| !self.router.is_awaited(**id))
            .for_each(|(_, abort)| abort.abort());
    }

    fn agreed(&self, revision: Revision) {
        self.revision.get_or_init(|| revision);
    }

    fn listen(&self) {
        let (abort, opened) = (Abort::default(), Arc::new(Mailbox::default()));
        let (this, switch, report) = (self.clone(), abort.clone(), opened.clone());
        self.closed.on_cancel(move || switch.abort());
        if threads::spawn("listener", move || abort.watch(|| this.attend(&report))).is_ok() {
            opened.pop(Some(Instant::now() + LISTEN_PATIENCE));
        }
    }
}
