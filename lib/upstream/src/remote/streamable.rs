//! Streamable HTTP: each request is a POST, answered with JSON or on a stream of its own.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use mcp::backpressure::Charge;
use mcp::mirror::{SESSION_HEADER, VERSION_HEADER};
use mcp::sse::Resume;
use mcp::sync::{Lock, Mailbox};
use mcp::{Error, Message, Outcome, Packet, Revision, method, threads};
use net::Abort;
use ureq::Body;
use ureq::http::Response;

use super::endpoint::Remote;
use super::refusal::HttpError;
use super::reply;
use super::request::HttpRequest;
use super::session::Session;
use crate::channel::Channel;
use crate::link::{Envelope, Failure, Kind, Link};
use crate::shutdown::Cleanup;

const DEFAULT_RETRY: Duration = Duration::from_secs(1);
const MIN_RETRY: Duration = Duration::from_millis(50);
const MAX_RETRY: Duration = Duration::from_secs(30);
/// In a row. The pause doubles after each, so by default they span 15 s.
const MAX_FAILED_RESUMES: u32 = 4;
/// Some servers send a stream's headers only with its first event.
const LISTEN_TIMEOUT: Duration = Duration::from_millis(200);
const DELETE_DEADLINE: Duration = Duration::from_secs(2);

struct Streamable {
    session: Arc<Session>,
    streams: Mutex<HashMap<u64, Abort>>,
}

pub fn open(remote: &Remote, channel: &Arc<Channel>) -> Arc<dyn Link> {
    let session = Session::new(remote, channel);
    Arc::new(Arc::new(Streamable { session, streams: Mutex::default() }))
}

impl Streamable {
    fn channel(&self) -> &Channel {
        &self.session.channel
    }

    /// Succeeds once the reply has gone to the channel, or nobody waits for it.
    fn exchange(&self, id: u64, json: Vec<u8>, about: Envelope) -> Result<(), HttpError> {
        let mut request = HttpRequest::post(about.method, &json);
        if let Some(mirrored) = about.mirrored {
            request = request.header(VERSION_HEADER, Revision::STATELESS.name());
            request.headers.extend(mirrored);
        }
        let response = match self.session.id.get() {
            Some(_) => self.session.send_checked(id, request)?,
            None => self.send_without_session(request)?,
        };
        drop(json);
        if about.method == method::INITIALIZE
            && let Some(Ok(session)) = response.headers().get(SESSION_HEADER).map(|it| it.to_str())
        {
            self.session.id.get_or_init(|| session.to_owned());
        }
        if reply::is_event_stream(&response) {
            self.follow(id, response.into_body())
        } else {
            self.read_reply(id, response.into_body())
        }
    }

    /// With no session to forget, nothing shows that a refused call did not run. The server may
    /// have been replaced by one of another era, though, so the next call greets it anew.
    fn send_without_session(&self, request: HttpRequest) -> Result<Response<Body>, HttpError> {
        let is_repeatable = request.is_repeatable;
        self.session.send(request).map_err(|mut refusal| {
            if refusal.failure.kind == Kind::Unknown && !is_repeatable {
                refusal.failure.kind = Kind::Unfit;
                if !refusal.is_answer {
                    self.channel().retire();
                }
            }
            refusal
        })
    }

    fn read_reply(&self, id: u64, body: Body) -> Result<(), HttpError> {
        let (json, charge) =
            reply::whole(body).map_err(|cause| HttpError::lost(reply::describe(&cause)))?;
        self.receive(&json, charge, Some(id));
        if self.channel().is_awaited(id) {
            let error = Error::unavailable(
                "the reply is not MCP; check the URL's path and the server's `type`",
            );
            return Err(Failure { kind: Kind::Unfit, error }.into());
        }
        Ok(())
    }

    /// Some servers report an expired session as a JSON-RPC error of their own, under HTTP 200. It
    /// is looked into before the caller hears, so that its next call finds a new session.
    fn receive(&self, json: &[u8], charge: Charge, origin: Option<u64>) {
        let packet = Packet::from_server(json);
        if let (Packet::One(Ok(Message::Response(_, Err(error)))), Some(call)) = (&packet, origin)
            && !is_specified(error)
            && self.session.revision.get().is_some()
            && self.session.may_resend()
            && !self.answers_ping(call)
            && self.channel().is_awaited(call)
        {
            self.channel().retire();
        }
        self.session.receive(packet, charge, origin);
    }

    fn answers_ping(&self, after: u64) -> bool {
        let outcome = match self.session.ping(after) {
            Ok(response) => outcome_in(response),
            Err(refusal) => refusal.error.map(|error| Err(*error)),
        };
        outcome.is_some_and(|it| it.err().is_none_or(|it| it.code == Error::METHOD_NOT_FOUND))
    }

    /// Reads a call's stream. A handshake-era server may close it and expect us back.
    fn follow(&self, id: u64, body: Body) -> Result<(), HttpError> {
        let (mut resume, mut fruitless) = (Resume::default(), 0);
        let mut ended = self.relay(body, Some(id), &mut resume);
        while self.channel().is_awaited(id) {
            let resumable = resume.last_id.is_some()
                && self.session.revision.get().is_some()
                && self.session.may_resend()
                && fruitless < MAX_FAILED_RESUMES
                && !ended.as_ref().is_err_and(reply::is_too_large);
            if !resumable {
                let cause = ended.err().unwrap_or(io::Error::other("the server closed the stream"));
                return Err(HttpError::lost(reply::describe(&cause)));
            }
            let (body, began, before) =
                (self.resume_call(&resume)?, Instant::now(), resume.clone());
            ended = self.relay(body, Some(id), &mut resume);
            // A proxy may cut a quiet stream every minute, and a long result every time.
            let broke_at_once = ended.is_err() && resume == before && began.elapsed() < MAX_RETRY;
            fruitless = if broke_at_once { fruitless + 1 } else { 0 };
        }
        Ok(())
    }

    /// Whatever is refused now, the call may have run.
    fn resume_call(&self, resume: &Resume) -> Result<Body, HttpError> {
        let mut pause = resume.retry.unwrap_or(DEFAULT_RETRY).clamp(MIN_RETRY, MAX_RETRY);
        let mut failures = 0;
        loop {
            self.session.endpoint.closed.sleep(pause).map_err(Failure::lost)?;
            failures += 1;
            let cause = match self.session.send(stream_request(resume)) {
                Ok(response) if reply::is_event_stream(&response) => {
                    return Ok(response.into_body());
                }
                Ok(_) => "the server does not resume it".to_owned(),
                Err(refusal)
                    if refusal.is_transient()
                        && refusal.retry_after.is_none()
                        && failures < MAX_FAILED_RESUMES =>
                {
                    pause = (2 * pause).clamp(DEFAULT_RETRY, MAX_RETRY);
                    continue;
                }
                Err(refusal) => refusal.failure.error.message,
            };
            return Err(HttpError::lost(format!("the reply broke off, and {cause}")));
        }
    }

    /// Passes a stream's messages to the channel, until it ends.
    fn relay(&self, body: Body, origin: Option<u64>, resume: &mut Resume) -> io::Result<()> {
        let mut events = reply::events(body);
        events.resume = resume.clone();
        let ended = loop {
            match reply::next_event(&mut events) {
                Ok(Some((event, charge))) if event.is_message() => {
                    self.receive(&event.data, charge, origin)
                }
                Ok(Some(_)) => {}
                Ok(None) => break Ok(()),
                Err(cause) => break Err(cause),
            }
        };
        *resume = events.resume;
        ended
    }

    /// Keeps the session's own stream open, if the server offers one.
    fn keep_listening(&self, opened: &Mailbox<()>) {
        let (mut resume, mut pause, mut offered) = (Resume::default(), DEFAULT_RETRY, false);
        loop {
            let request = HttpRequest { is_background: true, ..stream_request(&resume) };
            let response = self.session.send(request);
            opened.offer((), 1);
            match response {
                Ok(response) if reply::is_event_stream(&response) => {
                    let ended = self.relay(response.into_body(), None, &mut resume);
                    // Resuming would bring that message again.
                    if ended.as_ref().is_err_and(reply::is_too_large) {
                        resume.last_id = None;
                    }
                    pause = resume.retry.unwrap_or(DEFAULT_RETRY).clamp(LISTEN_TIMEOUT, MAX_RETRY);
                    offered = true;
                }
                Err(refusal) if refusal.failure.kind != Kind::Unknown => {
                    pause = (2 * pause).min(MAX_RETRY).max(refusal.retry_after.unwrap_or_default());
                }
                // A stream that was there and is now unknown went with its session.
                _ if offered => return self.channel().retire(),
                _ => return,
            }
            if self.session.endpoint.closed.sleep(pause).is_err() {
                return;
            }
        }
    }
}

fn stream_request(resume: &Resume) -> HttpRequest<'static> {
    let request = HttpRequest::stream("opening the event stream");
    match &resume.last_id {
        Some(id) => request.header("Last-Event-ID", id),
        None => request,
    }
}

/// The first response in a body of either kind.
fn outcome_in(response: Response<Body>) -> Option<Outcome> {
    let outcome = |json: &[u8]| match Packet::parse(json) {
        Packet::One(Ok(Message::Response(_, outcome))) => Some(outcome),
        _ => None,
    };
    if !reply::is_event_stream(&response) {
        return outcome(&reply::whole(response.into_body()).ok()?.0);
    }
    let mut events = reply::events(response.into_body());
    std::iter::from_fn(|| events.next_event().ok()?).find_map(|event| outcome(&event.data))
}

/// Whether JSON-RPC or MCP gives the error's code a meaning, or we made the error ourselves.
fn is_specified(error: &Error) -> bool {
    error.is_ours
        || matches!(
            error.code,
            Error::PARSE
                | Error::INTERNAL..=Error::INVALID_REQUEST
                | Error::RESOURCE_NOT_FOUND
                | Error::UNSUPPORTED_VERSION..=Error::HEADER_MISMATCH
                | Error::URL_ELICITATION_REQUIRED
        )
}

impl Link for Arc<Streamable> {
    fn request(&self, id: u64, json: Vec<u8>, about: Envelope) {
        let (this, abort) = (self.clone(), Abort::default());
        self.streams.locked().insert(id, abort.clone());
        let (method, mirrored) = (about.method.to_owned(), about.mirrored);
        let exchange = move || {
            let about = Envelope { method: &method, mirrored };
            if let Err(refusal) = abort.watch(|| this.exchange(id, json, about))
                && this.channel().is_awaited(id)
            {
                this.channel().end(id, refusal.into_ending());
            }
            this.streams.locked().remove(&id);
        };
        if let Err(cause) = threads::run(exchange) {
            self.streams.locked().remove(&id);
            self.channel().end(id, Err(Failure::lost(cause)));
        }
    }

    fn send(&self, json: Vec<u8>) -> Result<(), Error> {
        self.session.deliver(&json)
    }

    fn post(&self, json: Vec<u8>) {
        self.session.deliver_later(json);
    }

    fn close(&self) {
        self.session.endpoint.closed.cancel();
        self.streams.locked().values().for_each(Abort::abort);
        if self.session.id.get().is_some() {
            let (session, cleanup) = (self.session.clone(), Cleanup::begin());
            let request = HttpRequest {
                operation: "ending the session",
                method: "DELETE",
                deadline: Some(DELETE_DEADLINE),
                is_background: true,
                ..HttpRequest::default()
            };
            let _ = threads::run(move || drop((session.send(request), cleanup)));
        }
    }

    fn secrets(&self) -> Vec<String> {
        self.session.endpoint.secrets()
    }

    fn has_streams(&self) -> bool {
        true
    }

    fn release_streams(&self) {
        for (id, abort) in self.streams.locked().iter() {
            if !self.channel().is_awaited(*id) {
                abort.abort();
            }
        }
    }

    fn agreed(&self, revision: Revision) {
        self.session.revision.get_or_init(|| revision);
    }

    fn listen(&self) {
        let (abort, opened) = (Abort::default(), Arc::new(Mailbox::default()));
        let (this, switch, report) = (self.clone(), abort.clone(), opened.clone());
        self.session.endpoint.closed.on_cancel(move || switch.abort());
        let listen = move || abort.watch(|| this.keep_listening(&report));
        if threads::spawn("listener", listen).is_ok() {
            opened.pop(Some(Instant::now() + LISTEN_TIMEOUT));
        }
    }
}
