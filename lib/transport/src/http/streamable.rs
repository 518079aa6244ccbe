//! Streamable HTTP: one URL, with sessions for handshake-era clients and none for stateless ones.

use std::sync::Arc;

use mcp::mirror::{Mirrors, SESSION_HEADER, VERSION_HEADER};
use mcp::sync::Lock;
use mcp::{Error, Id, Message, Outcome, Packet, Revision, Server, encode, method};

use super::replies::Reply;
use super::route::{Plan, acknowledge, no_such_server, not_allowed, rejection};
use super::sessions::{Feed, Visit};
use super::wire::Exchange;
use super::{Front, Refusal, refuse};
use crate::session::Session;
use crate::stateless::Call;
use crate::{Eras, Outlet, contained};

impl Front {
    pub(super) fn post(
        &self,
        exchange: &mut Exchange,
        name: &str,
        shared: Option<Arc<dyn Server>>,
        packet: Packet,
    ) -> Result<Plan<'_>, Refusal> {
        let revision =
            exchange.header(VERSION_HEADER).map_or(Some(Revision::V2025_03_26), Revision::parse);
        let stateless_header = revision.is_some_and(Revision::is_stateless);
        let packet = match packet {
            Packet::One(Ok(Message::Request(id, request))) => {
                let call = Call::new(request);
                let opens = call.request.method == method::INITIALIZE;
                if call.is_stateless()
                    || stateless_header && !opens
                    || call.request.method == method::DISCOVER
                {
                    let server = match shared {
                        // It outlasts edits to the config, as a session does.
                        Some(_) if call.request.method == method::LISTEN => {
                            self.server_of_its_own(exchange, name)?
                        }
                        shared => self.outside_sessions(exchange, name, shared)?,
                    };
                    return Ok(self.post_stateless(exchange, name, server, id, call));
                }
                let packet = Packet::One(Ok(Message::Request(id, call.request)));
                if opens {
                    return self.initialize(exchange, name, shared.is_some(), packet);
                }
                packet
            }
            Packet::One(_) if stateless_header => {
                return Ok(Box::new(|exchange| acknowledge(exchange, 202)));
            }
            other => other,
        };
        let Some(revision) = revision.filter(|_| !stateless_header) else {
            return refuse(
                400,
                format!("the {VERSION_HEADER} header names no revision that fits this message"),
            );
        };
        if let Some(id) = exchange.header(SESSION_HEADER) {
            let visit = self.sessions.find(name, id)?;
            return Ok(Box::new(move |exchange| self.converse(exchange, &visit, packet)));
        }

        // Without a session, this request is all that we will ever know of its client.
        let feed = Arc::new(Feed::default());
        let server = self.outside_sessions(exchange, name, shared)?;
        let session = Arc::new(Session::new(server, Eras::Both, feed.clone()));
        session.assume(revision);
        Ok(Box::new(move |exchange| {
            let abandoned = session.clone();
            self.exchange_messages(exchange, &session, feed, packet, |reply| {
                reply.ended.on_cancel(move || abandoned.cancel_all())
            });
            session.close();
        }))
    }

    pub(super) fn get(&self, exchange: &mut Exchange, name: &str) -> Result<Plan<'_>, Refusal> {
        let visit = self.visit(exchange, name)?;
        Ok(Box::new(move |exchange| {
            visit.feed.attend(|outbox| self.replies.drain(exchange, outbox));
            visit.touch();
        }))
    }

    pub(super) fn delete(&self, exchange: &mut Exchange, name: &str) -> Result<Plan<'_>, Refusal> {
        self.sessions.close(&*self.visit(exchange, name)?);
        Ok(Box::new(|exchange| acknowledge(exchange, 200)))
    }

    fn visit(&self, exchange: &mut Exchange, name: &str) -> Result<Arc<Visit>, Refusal> {
        match exchange.header(SESSION_HEADER) {
            Some(id) => self.sessions.find(name, id),
            None => not_allowed(exchange, "POST"),
        }
    }

    pub(super) fn open_session(
        &self,
        exchange: &Exchange,
        name: &str,
        is_shared: bool,
    ) -> Result<Arc<Visit>, Refusal> {
        let eras = if is_shared { Eras::Both } else { Eras::Handshake };
        self.sessions.open(name, self.server_of_its_own(exchange, name)?, eras)
    }

    fn server_of_its_own(
        &self,
        exchange: &Exchange,
        name: &str,
    ) -> Result<Arc<dyn Server>, Refusal> {
        let server = self.site.server_for(name, exchange.query("agent").as_deref(), None);
        server.map_or_else(no_such_server, Ok)
    }

    /// The refusal is no stateless-era error, so a client of both eras falls back to `initialize`.
    fn outside_sessions(
        &self,
        exchange: &Exchange,
        name: &str,
        shared: Option<Arc<dyn Server>>,
    ) -> Result<Arc<dyn Server>, Refusal> {
        let own = || {
            let (agent, client) = (exchange.query("agent"), exchange.query("client")?);
            self.site.server_for(name, agent.as_deref(), Some(&client))
        };
        let reason = "this server runs once for each client: send `initialize`, or add `?client=NAME` to the URL";
        shared.or_else(own).map_or_else(|| refuse(400, reason), Ok)
    }

    fn initialize(
        &self,
        exchange: &mut Exchange,
        name: &str,
        is_shared: bool,
        packet: Packet,
    ) -> Result<Plan<'_>, Refusal> {
        let visit = self.open_session(exchange, name, is_shared)?;
        exchange.add_header(SESSION_HEADER, &visit.id);
        Ok(Box::new(move |exchange| {
            self.converse(exchange, &visit, packet);
            if !visit.session.is_greeted() {
                self.sessions.close(&visit);
            }
        }))
    }

    /// In a session, a client that disconnects has not cancelled.
    fn converse(&self, exchange: Exchange, visit: &Visit, packet: Packet) {
        self.exchange_messages(exchange, &visit.session, visit.feed.clone(), packet, |_| {});
        visit.touch();
    }

    fn exchange_messages(
        &self,
        exchange: Exchange,
        session: &Session,
        feed: Arc<Feed>,
        packet: Packet,
        prepare: impl FnOnce(&Reply),
    ) {
        if matches!(packet, Packet::Batch(_))
            && let Err(error) = session.check_batch()
        {
            return rejection(None, error)(exchange);
        }
        let work = session.admit(packet);
        if work.is_empty() {
            return acknowledge(exchange, 202);
        }
        self.counted(|| {
            self.replies.call(exchange, |reply| {
                prepare(reply);
                let outlet: Arc<dyn Outlet> = Arc::new(ReplyOrFeed(reply.clone(), feed));
                session.run(work, &outlet, |json| reply.finish(200, json));
            });
        });
    }

    fn post_stateless(
        &self,
        exchange: &Exchange,
        name: &str,
        server: Arc<dyn Server>,
        id: Id,
        call: Call,
    ) -> Plan<'_> {
        let mirrors = self.mirrors_of(name);
        if let Err(error) = check_envelope(exchange, &call, &mirrors) {
            return rejection(Some(id), error);
        }
        let (listens, lists_tools) =
            (call.request.method == method::LISTEN, call.request.method == method::LIST_TOOLS);
        let answer = move |reply: &Arc<Reply>| {
            let outcome = contained(|| {
                call.answer(&server, Eras::Both, &id, reply.clone(), reply.ended.clone())
            });
            if lists_tools && let Ok(page) = &outcome {
                mirrors.learn(page);
            }
            reply.finish(status_of(&outcome), Some(encode::response(Some(&id), &outcome)));
        };
        Box::new(move |exchange| match listens {
            true => self.replies.stream(exchange, answer),
            false => self.counted(|| self.replies.call(exchange, answer)),
        })
    }

    fn mirrors_of(&self, name: &str) -> Arc<Mirrors> {
        let mut mirrors = self.mirrors.locked();
        mirrors
            .get(name)
            .cloned()
            .unwrap_or_else(|| mirrors.entry(name.to_owned()).or_default().clone())
    }
}

/// A call's messages go on its own stream while that is open, and on the session's otherwise.
struct ReplyOrFeed(Arc<Reply>, Arc<Feed>);

impl Outlet for ReplyOrFeed {
    fn send(&self, json: Vec<u8>) {
        if !self.0.offer(&json) {
            self.1.send(json);
        }
    }

    fn on_break(&self, hook: Box<dyn FnOnce() + Send>) {
        self.0.ended.on_cancel(hook);
    }
}

fn check_envelope(exchange: &Exchange, call: &Call, mirrors: &Mirrors) -> Result<(), Error> {
    if exchange.header(VERSION_HEADER) != Some(call.version()?) {
        return Err(Error::new(
            Error::HEADER_MISMATCH,
            format!("the {VERSION_HEADER} header must repeat the version in `_meta`"),
        ));
    }
    call.check(Eras::Both)?;
    mirrors.check(&call.request, |name| exchange.header(name))
}

fn status_of(outcome: &Outcome) -> u16 {
    match outcome.as_ref().map_err(|error| error.code) {
        Err(Error::METHOD_NOT_FOUND) => 404,
        Err(Error::HEADER_MISMATCH | Error::MISSING_CAPABILITY | Error::UNSUPPORTED_VERSION) => 400,
        _ => 200,
    }
}
