//! A link with its pending calls: sorts what the server sends, so that it reaches whom it is for.

use std::collections::HashMap;
use std::mem;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, Weak};

use mcp::backpressure::Charge;
use mcp::sync::Lock;
use mcp::{
    Cancel, Client, Error, Events, Id, MAX_MESSAGE_BYTES, Message, Object, Outcome, Packet, Peer,
    Request, Revision, encode, meta, method, threads,
};

use crate::link::{Failure, Kind, Link};
use crate::log::Log;
use crate::options::Options;
use crate::pending::{Caller, Calls, Cargo, Event, Pending, Question};
use crate::tasks;

/// Past this much that a call has not passed on, its progress and notifications are dropped.
const MAX_QUEUED_BYTES: usize = 4 << 20;
const MAX_OPEN_QUESTIONS: usize = 1000;

pub struct Channel {
    pub options: Options,
    /// Whom the server is greeted for.
    pub client: Arc<Client>,
    pub log: Arc<Log>,
    pub process_id: OnceLock<u32>,
    pub run: OnceLock<activity::Run>,
    events: Events,
    state: Mutex<State>,
    retired: AtomicBool,
}

#[derive(Default)]
struct State {
    link: Option<Arc<dyn Link>>,
    closed: Option<Error>,
    /// `None` until the greeting has succeeded.
    revision: Option<Revision>,
    calls: Calls,
    /// Each open question's size, and its `settled`.
    questions: HashMap<Id, (usize, Cancel)>,
    /// The `settled` of the server's first request for roots.
    first_roots: Option<Cancel>,
    /// Requests for roots that wait for a stateless client's next call.
    held: Vec<Question>,
}

impl Channel {
    pub fn new(
        options: Options,
        client: Arc<Client>,
        events: Events,
        log: Arc<Log>,
    ) -> Arc<Channel> {
        let (process_id, run, state, retired) = Default::default();
        Arc::new(Channel { options, client, log, process_id, run, events, state, retired })
    }

    pub fn attach(&self, link: Arc<dyn Link>) -> Result<(), Error> {
        let mut state = self.state.locked();
        if let Some(error) = &state.closed {
            link.close();
            return Err(error.clone());
        }
        state.link = Some(link);
        Ok(())
    }

    pub fn link(&self) -> Result<Arc<dyn Link>, Error> {
        self.state.locked().link()
    }

    pub fn agreed(&self, revision: Revision) {
        self.state.locked().revision = Some(revision);
    }

    pub fn is_greeted(&self) -> bool {
        self.state.locked().revision.is_some()
    }

    /// Its part of the history, which begins at the first call of this.
    pub fn begin_run(&self) -> Option<&activity::Run> {
        let begin = self.options.history.as_ref()?;
        Some(self.run.get_or_init(|| begin(self.process_id.get().copied())))
    }

    pub fn is_stateless(&self) -> bool {
        self.state.locked().revision.is_some_and(Revision::is_stateless)
    }

    pub fn is_open(&self) -> bool {
        !self.retired.load(Relaxed)
    }

    pub fn cause_of_close(&self) -> Option<Error> {
        self.state.locked().closed.clone()
    }

    /// Lets running calls finish, but sends new ones elsewhere.
    pub fn retire(&self) {
        self.retired.store(true, Relaxed);
    }

    pub fn close(&self, cause: Error) {
        let mut state = self.state.locked();
        self.retire();
        state.closed.get_or_insert_with(|| cause.clone());
        let (link, questions) = (state.link.take(), mem::take(&mut state.questions));
        drop(state);
        for (_, settled) in questions.values() {
            settled.cancel();
        }
        self.fail_all(&cause);
        self.state.locked().calls.by_id.clear();
        if let Some(link) = link {
            link.close();
        }
    }

    /// The server may still be running them, so each is cancelled as its caller leaves.
    pub fn fail_all(&self, error: &Error) {
        for call in self.state.locked().calls.by_id.values() {
            call.events.push(Event::Ended(Err(Failure::lost(error.clone())), Charge::default()));
        }
    }

    /// Gives a call its id, and the questions that have waited for one.
    pub fn begin(&self, call: Pending) -> Result<(u64, Arc<dyn Link>), Failure> {
        let mut state = self.state.locked();
        let link = state.link().map_err(|error| Failure { kind: Kind::NotRun, error })?;
        if call.caller == Caller::Waiting && call.takes_questions {
            for question in state.held.drain(..) {
                call.events.push(Event::Question(question));
            }
        }
        Ok((state.calls.add(call), link))
    }

    pub fn set_caller(&self, id: u64, caller: Caller) {
        if let Some(call) = self.state.locked().calls.by_id.get_mut(&id) {
            call.caller = caller;
        }
    }

    pub fn is_awaited(&self, id: u64) -> bool {
        self.state.locked().calls.by_id.contains_key(&id)
    }

    pub fn end(&self, id: u64, ended: Result<Outcome, Failure>) {
        self.end_with(id, ended, Charge::default());
    }

    fn end_with(&self, id: u64, ended: Result<Outcome, Failure>, charge: Charge) {
        let mut state = self.state.locked();
        // During the greeting, refusals are how we find out what the server speaks.
        if let (Err(failure), Some(_)) = (&ended, state.revision)
            && (failure.kind == Kind::Unknown || !self.options.resend)
        {
            self.retire();
        }
        let call = state.calls.by_id.remove(&id);
        drop(state);
        if let Some(call) = call {
            // A parked call's client may never be back, and other results must not wait for it.
            let charge = if call.caller == Caller::Waiting { charge } else { Charge::default() };
            call.events.push(Event::Ended(ended, charge));
        }
    }

    /// The caller has gone. Returns whether the server still owed it an answer.
    pub fn leave(&self, id: u64) -> bool {
        self.state.locked().calls.by_id.remove(&id).is_some()
    }

    /// `origin` is the call on whose own stream the packet came.
    pub fn receive(self: &Arc<Self>, packet: Packet, mut charge: Charge, origin: Option<u64>) {
        for message in packet.into_messages().flatten() {
            match message {
                // An error that names no request is about the one whose stream it is on.
                Message::Response(id, outcome) => {
                    match (id.map_or(origin, |id| id.number()), outcome) {
                        (Some(id), outcome) => {
                            self.end_with(id, Ok(outcome), mem::take(&mut charge))
                        }
                        (None, Err(error)) => {
                            let line = format!("error {} names no request", error.code);
                            self.log.write(&self.options, "", &line);
                        }
                        (None, Ok(_)) => {}
                    }
                }
                Message::Notification(notification) => self.hear(notification, origin),
                Message::Request(id, request) if request.method == method::PING => {
                    self.respond(&id, &Ok(Object::new()));
                }
                Message::Request(id, request) => {
                    let question = Question { id: id.clone(), request, settled: Cancel::default() };
                    match self.admit(&question) {
                        Ok(()) => self.pass_question(question, origin),
                        Err(error) => self.respond(&id, &Err(error)),
                    }
                }
            }
        }
    }

    fn hear(&self, mut notification: Request, origin: Option<u64>) {
        let params = &mut notification.params;
        let mut subscription = None;
        params.edit(meta::META, |meta| {
            subscription = meta.get::<Id>(meta::SUBSCRIPTION_ID).and_then(|id| id.number());
            meta.remove(meta::SUBSCRIPTION_ID);
        });
        match &*notification.method {
            method::PROGRESS => match tasks::clients_progress_token(params) {
                Some(token) => {
                    params.set_raw(meta::PROGRESS_TOKEN, token);
                    self.pass_notification(notification, origin);
                }
                None => {
                    let id = params.get::<Id>(meta::PROGRESS_TOKEN).and_then(|id| id.number());
                    self.tell(id, params.size(), Event::Progress(notification.params));
                }
            },
            method::ACKNOWLEDGED => self.tell(subscription.or(origin), 0, Event::Acknowledged),
            method::CANCELLED => {
                if let Some(id) = params.get("requestId") {
                    self.withdraw(&id);
                }
            }
            method::TOOLS_CHANGED
            | method::PROMPTS_CHANGED
            | method::RESOURCES_CHANGED
            | method::RESOURCE_UPDATED => self.events.announce(&notification),
            _ => self.pass_notification(notification, origin),
        }
    }

    fn tell(&self, id: Option<u64>, size: usize, event: Event) {
        let state = self.state.locked();
        if let Some(call) = id.and_then(|id| state.calls.by_id.get(&id)) {
            call.events.offer_bytes(event, size, MAX_QUEUED_BYTES);
        }
    }

    fn pass_notification(&self, notification: Request, origin: Option<u64>) {
        let is_log = notification.method == method::LOG;
        let cargo = if is_log { Cargo::Log } else { Cargo::Notification };
        let state = self.state.locked();
        if let Some(call) = state.calls.carrier(cargo, origin, self.options.shared) {
            let size = notification.method.len() + notification.params.size();
            return call.events.offer_bytes(
                Event::Notification(notification),
                size,
                MAX_QUEUED_BYTES,
            );
        }
        drop(state);
        if let Some(session) = self.session() {
            session.notify(&notification);
        } else if is_log && self.options.shared && origin.is_none() {
            self.log.write(&self.options, "log: ", mcp::raw(&notification.params).get());
        }
    }

    fn session(&self) -> Option<Arc<dyn Peer>> {
        self.client.session.as_ref().and_then(Weak::upgrade)
    }

    /// Counts a question as open, or says why it cannot be put.
    fn admit(&self, question: &Question) -> Result<(), Error> {
        if self.options.shared {
            let reason = "a server that several clients share cannot ask one of them; \
                it needs a client with a session or a name, and no `share = true`";
            self.log.write(&self.options, "refused a request for input: ", reason);
            return Err(Error::new(Error::METHOD_NOT_FOUND, reason));
        }
        match self.client.accepts(&question.request) {
            // A method that we do not know is for a session to judge.
            Err(error) if error.code == Error::METHOD_NOT_FOUND && self.client.answers_live() => {}
            accepted => accepted?,
        }
        let mut state = self.state.locked();
        let open_bytes: usize = state.questions.values().map(|(size, _)| size).sum();
        if state.questions.len() >= MAX_OPEN_QUESTIONS || open_bytes > MAX_MESSAGE_BYTES {
            return Err(Error::unavailable("too many requests await the client"));
        }
        state.link()?;
        let Question { id, request, settled } = question;
        state.questions.insert(id.clone(), (request.params.size(), settled.clone()));
        if request.method == method::LIST_ROOTS {
            state.first_roots.get_or_insert_with(|| settled.clone());
        }
        Ok(())
    }

    /// Sends an open question to the client: with one of its calls, or else in its session.
    pub fn pass_question(self: &Arc<Self>, question: Question, origin: Option<u64>) {
        let mut state = self.state.locked();
        if let Some(call) = state.calls.carrier(Cargo::Question, origin, self.options.shared) {
            return call.events.push(Event::Question(question));
        }
        // Servers ask for roots as they start, and a stateless client can be asked only in a call.
        if question.request.method == method::LIST_ROOTS && !self.client.answers_live() {
            state.held.retain(|held| !held.settled.is_cancelled());
            return state.held.push(question);
        }
        drop(state);
        let (id, this) = (question.id.clone(), self.clone());
        let asked = match self.session() {
            // A session takes nothing until its `initialize` is answered, which may need this thread.
            Some(session) => threads::run(move || this.ask(&*session, question)),
            None => Err(Error::unavailable("this client can be asked only during a call")),
        };
        if let Err(error) = asked {
            self.answer(&id, &Err(error));
        }
    }

    pub fn ask(self: &Arc<Self>, peer: &dyn Peer, Question { id, request, settled }: Question) {
        if !settled.is_cancelled() {
            let this = self.clone();
            peer.ask(&request, &settled, Box::new(move |outcome| this.answer(&id, &outcome)));
        }
    }

    /// Answers a question, unless that has been done or it was withdrawn.
    pub fn answer(&self, id: &Id, outcome: &Outcome) {
        let open = self.state.locked().questions.remove(id);
        if let Some((_, settled)) = open {
            self.respond(id, outcome);
            settled.cancel();
        }
    }

    /// Fires once the server's first request for roots is settled. `None` if it has made none.
    pub fn first_roots(&self) -> Option<Cancel> {
        self.state.locked().first_roots.clone()
    }

    fn withdraw(&self, id: &Id) {
        let open = self.state.locked().questions.remove(id);
        match (open, id.number()) {
            (Some((_, settled)), _) => settled.cancel(),
            // Such a server asks nothing; this is how it ends a listen request of ours.
            (None, Some(id)) if self.is_stateless() => {
                self.end(id, Ok(Err(Error::cancelled())));
            }
            _ => {}
        }
    }

    fn respond(&self, id: &Id, outcome: &Outcome) {
        if let Ok(link) = self.link() {
            link.post(encode::response(Some(id), outcome));
        }
    }
}

impl State {
    fn link(&self) -> Result<Arc<dyn Link>, Error> {
        self.link.clone().ok_or_else(|| {
            self.closed.clone().unwrap_or_else(|| Error::unavailable("not connected"))
        })
    }
}
