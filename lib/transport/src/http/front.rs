//! The running service: from a request to the code that answers it.

use std::borrow::Cow;
use std::net::TcpListener;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{io, thread};

use httpd::{Exchange, Handler, Head, Limits, Refusal, Response};
use mcp::mirror::{SESSION_HEADER, VERSION_HEADER};
use mcp::sync::Monitor;
use mcp::{Error, MAX_MESSAGE_BYTES, Message, Packet, Revision, method};

use super::access::{Access, shows_token};
use super::legacy_sse::LegacySse;
use super::reply::rejection;
use super::saved;
use super::sessions::Sessions;
use super::site::{Site, Target};
use super::stateless::Stateless;
use super::streamable::Streamable;
use crate::stateless::Call;

const SWEEP_INTERVAL: Duration = Duration::from_secs(15);
const SWEEPS_AN_HOUR: u64 = 3600 / SWEEP_INTERVAL.as_secs();

pub struct Options {
    pub access: Access,
    /// Between comments on an event stream.
    pub ping: Option<Duration>,
}

pub struct Front {
    router: Arc<Router>,
    server: Arc<httpd::Server>,
}

impl Front {
    /// Serves on threads of its own.
    pub fn start(
        listeners: Vec<TcpListener>,
        site: Arc<dyn Site>,
        Options { access, ping }: Options,
    ) -> io::Result<Front> {
        let sessions = Arc::<Sessions>::default();
        let router = Arc::new(Router {
            stateless: Stateless::new(site.clone(), ping),
            streamable: Streamable { site: site.clone(), sessions: sessions.clone(), ping },
            legacy_sse: LegacySse { site: site.clone(), sessions: sessions.clone(), ping },
            site,
            access,
            calls: Arc::default(),
        });
        thread::Builder::new().name("sessions".into()).spawn(move || {
            loop {
                saved::remove_expired();
                for _ in 0..SWEEPS_AN_HOUR {
                    thread::sleep(SWEEP_INTERVAL);
                    sessions.sweep(Instant::now(), SWEEP_INTERVAL);
                }
            }
        })?;
        let limits = Limits { body_bytes: MAX_MESSAGE_BYTES, ..Limits::default() };
        Ok(Front { server: httpd::Server::start(listeners, router.clone(), limits)?, router })
    }

    /// Refuses new calls, gives the running ones `grace` to finish, and ends all streams.
    pub fn stop(&self, grace: Duration) {
        let calls = &self.router.calls;
        calls.peek().are_refused = true;
        drop(calls.wait(Some(Instant::now() + grace), |calls| calls.running == 0));
        self.router.streamable.sessions.sweep(Instant::now(), SWEEP_INTERVAL);
        self.server.end_responses(Duration::from_secs(1));
    }
}

struct Router {
    site: Arc<dyn Site>,
    access: Access,
    stateless: Stateless,
    streamable: Streamable,
    legacy_sse: LegacySse,
    calls: Arc<Monitor<Calls>>,
}

#[derive(Default)]
struct Calls {
    running: usize,
    are_refused: bool,
}

/// Holds off [`Front::stop`] until it is dropped.
struct Running(Arc<Monitor<Calls>>);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.change(|calls| calls.running -= 1);
    }
}

impl Handler for Router {
    fn handle(&self, exchange: &mut Exchange) {
        if let Err(Refusal { status, reason }) = self.route(exchange) {
            exchange.respond().send(rejection(status, None, Error::invalid_request(reason)));
        }
    }

    fn report(&self, trouble: &io::Error) {
        mcp::log::line("http", format_args!("cannot accept connections for now: {trouble}"));
    }
}

impl Router {
    fn route(&self, exchange: &mut Exchange) -> Result<(), Refusal> {
        let head = exchange.head;
        self.access.screen(exchange)?;
        if !self.access.needs_token(true) || shows_token(head, || self.site.token()) {
            exchange.trust();
        }
        let page = match head.method() {
            // A server may be named like a page.
            "GET" | "HEAD" if head.header(SESSION_HEADER).is_none() => {
                self.site.page(head.path(), exchange.is_trusted())
            }
            "OPTIONS" => Some(preflight(head)),
            _ => None,
        };
        if let Some(page) = page {
            exchange.respond().send(page);
            return Ok(());
        }

        let path = head.path().trim_matches('/');
        let (name, rest) = path.split_once('/').unwrap_or((path, ""));
        let target = Target { name: &percent_decoded(name), query: head.query() };
        if !exchange.is_trusted() && self.access.needs_token(self.site.is_private(target)) {
            exchange.add_header("WWW-Authenticate", "Bearer");
            let reason = "this server needs `Authorization: Bearer TOKEN`; `wmcp-http token` prints the token";
            return Err(Refusal::new(401, reason));
        }
        match (head.method(), rest, head.header(SESSION_HEADER)) {
            ("POST", "" | "message", _) => return self.post(exchange, target, rest.is_empty()),
            ("GET", "", Some(id)) => {
                self.begin()?;
                self.streamable.get(exchange, &*self.streamable.find(exchange, target, id)?);
            }
            ("DELETE", "", Some(id)) => {
                self.streamable.delete(exchange, &*self.streamable.find(exchange, target, id)?);
            }
            ("GET", "sse", _) => {
                self.begin()?;
                self.legacy_sse.open(exchange, target)?;
            }
            (_, "" | "message" | "sse", _) => {
                let allowed = if rest == "sse" { "GET" } else { "POST" };
                exchange.add_header("Allow", allowed);
                return Err(Refusal::new(405, format!("use {allowed} here")));
            }
            _ => return Err(Refusal::new(404, "no such path")),
        }
        Ok(())
    }

    fn post(
        &self,
        exchange: &mut Exchange,
        target: Target,
        is_streamable: bool,
    ) -> Result<(), Refusal> {
        let is_trusted = exchange.is_trusted();
        // Most of a trusted caller's message only passes through, unread.
        let body = exchange.body(|json| if is_trusted { 0 } else { parsing_overhead(json) });
        let packet = Packet::parse(&body.map_err(|refusal| with_advice(refusal, is_trusted))?);
        let running = match packet {
            Packet::One(Err(malformed)) => {
                exchange.respond().send(rejection(400, malformed.id.as_ref(), malformed.error));
                return Ok(());
            }
            // These pass while the service stops, since running calls may be waiting for them.
            // They count as running, or the last call could end us before they are acknowledged.
            Packet::One(Ok(Message::Notification(_) | Message::Response(..))) => {
                self.calls.peek().running += 1;
                Some(Running(self.calls.clone()))
            }
            // This one would never finish.
            Packet::One(Ok(Message::Request(_, ref request)))
                if request.method == method::LISTEN =>
            {
                self.begin()?;
                None
            }
            _ => Some(self.begin()?),
        };
        match is_streamable {
            true => self.post_streamable(exchange, target, packet),
            false => self.legacy_sse.post(exchange, target, packet, running),
        }
    }

    /// Tells the kinds of client apart.
    fn post_streamable(
        &self,
        exchange: &mut Exchange,
        target: Target,
        packet: Packet,
    ) -> Result<(), Refusal> {
        let head = exchange.head;
        let revision =
            head.header(VERSION_HEADER).map_or(Some(Revision::V2025_03_26), Revision::parse);
        let says_stateless = revision.is_some_and(Revision::is_stateless);
        let packet = match packet {
            Packet::One(Ok(Message::Request(id, request))) => {
                let call = Call::new(request);
                let name = &call.request.method;
                if name == method::INITIALIZE && !call.is_stateless() {
                    return self.streamable.initialize(exchange, target, id, call.request);
                }
                if call.is_stateless() || says_stateless || name == method::DISCOVER {
                    self.stateless.call(exchange, target, &id, call);
                    return Ok(());
                }
                Packet::One(Ok(Message::Request(id, call.request)))
            }
            Packet::One(message) if says_stateless => {
                if let Ok(Message::Notification(notification)) = message {
                    self.stateless.notify(target, Call::new(notification))?;
                }
                exchange.respond().send(Response::empty(202));
                return Ok(());
            }
            other => other,
        };
        let Some(revision) = revision.filter(|_| !says_stateless) else {
            let reason =
                format!("the {VERSION_HEADER} header names no revision that fits this message");
            return Err(Refusal::new(400, reason));
        };
        let Some(id) = head.header(SESSION_HEADER) else {
            return self.streamable.post_alone(exchange, target, revision, packet);
        };
        self.streamable.post(exchange, &self.streamable.find(exchange, target, id)?, packet);
        Ok(())
    }

    fn begin(&self) -> Result<Running, Refusal> {
        let mut calls = self.calls.peek();
        if calls.are_refused {
            return Err(Refusal::new(503, "the service is stopping"));
        }
        calls.running += 1;
        Ok(Running(self.calls.clone()))
    }
}

/// About what the values in `json` take once they are read: many times their text, if they are small.
fn parsing_overhead(json: &[u8]) -> usize {
    let (mut bytes, mut in_string, mut overhead) = (json.iter(), false, 0);
    while let Some(byte) = bytes.next() {
        match (byte, in_string) {
            (b'"', _) => in_string = !in_string,
            (b'\\', true) => _ = bytes.next(),
            (b',' | b'[', false) => overhead += 128,
            (b'{', false) => overhead += 512,
            _ => {}
        }
    }
    overhead
}

fn with_advice(refusal: Refusal, is_trusted: bool) -> Refusal {
    match refusal.status {
        413 if !is_trusted => Refusal::new(413, format!("without the token, {}", refusal.reason)),
        _ => refusal,
    }
}

/// Of use to a browser only with the header that an allowed origin gets.
fn preflight(head: &Head) -> Response {
    let asked = head.header("Access-Control-Request-Headers").filter(|names| names.is_ascii());
    Response::empty(204)
        .with("Access-Control-Allow-Methods", "GET, POST, DELETE")
        .with("Access-Control-Allow-Headers", asked.unwrap_or("*").to_owned())
}

fn percent_decoded(segment: &str) -> Cow<'_, str> {
    if !segment.contains('%') {
        return segment.into();
    }
    let as_form = format!("={}", segment.replace('+', "%2B").replace('&', "%26"));
    form_urlencoded::parse(as_form.as_bytes()).map(|(_, value)| value.into_owned()).collect()
}
