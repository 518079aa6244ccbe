//! Sorts what one connection's server sends, so that each message reaches the client it is for.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use mcp::sync::{Lock, Mailbox};
use mcp::{
    Cancel, Client, Context, Error, Id, Logs, Message, Object, Outcome, Packet, Peer, Request,
    Revision, encode, meta, method,
};

use crate::home::Home;
use crate::link::{Failure, Kind, Link};
use crate::roots::Habit;
use crate::{shutdown, threads};

/// Questions that a server puts together arrive within this time of each other.
pub const SIBLING_WINDOW: Duration = Duration::from_millis(50);
/// How long a cancelled call is taken to be running still, and so able to log or ask.
const AFTERLIFE: Duration = Duration::from_secs(10);
/// Past this many unread events, a call's progress and logs are dropped.
const MAX_QUEUED_EVENTS: usize = 10_000;
const MAX_OPEN_QUESTIONS: usize = 1000;

/// What a waiting call is told.
pub enum Event {
    Ended(Result<Outcome, Failure>),
    Progress(Object),
    Log(Object),
    Question(Question),
    RootsWanted,
    /// The server has taken up a listen request.
    Acknowledged,
    /// The caller's context has changed.
    Wake,
}

/// A request from the server.
#[derive(Clone)]
pub struct Question {
    pub id: Id,
    pub request: Request,
    /// Fires when the answer is no longer wanted.
    pub withdrawn: Cancel,
}

pub struct Router {
    pub home: Arc<Home>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    link: Option<Arc<dyn Link>>,
    retired: bool,
    closed: Option<Error>,
    /// `None` until the greeting has succeeded.
    revision: Option<Revision>,
    last_id: u64,
    calls: BTreeMap<u64, Pending>,
    questions: HashMap<Id, OpenQuestion>,
    /// Requests for roots that wait for a client to supply them.
    roots_requests: Vec<Id>,
    roots: Option<Outcome>,
}

struct Pending {
    events: Arc<Mailbox<Event>>,
    /// Equal for calls whose messages may go to one another.
    identity: u64,
    client: Arc<Client>,
    peer: Option<Arc<dyn Peer>>,
    may_ask: bool,
    wants_logs: bool,
    cancelled: Option<Instant>,
}

struct OpenQuestion {
    question: Question,
    /// The call whose end withdraws it.
    call: Option<u64>,
    /// The call's identity, if which of that client's calls asks is only our guess.
    guessed_for: Option<u64>,
    since: Instant,
}

/// Whom a message that names no call can be for.
enum Owner {
    Call(u64),
    Nobody,
    Unclear,
}

impl Router {
    pub fn open(
        home: &Arc<Home>,
        connect: impl FnOnce(&Arc<Router>) -> Result<Arc<dyn Link>, Error>,
    ) -> Result<Arc<Router>, Error> {
        let router = Arc::new(Router { home: home.clone(), state: Mutex::default() });
        shutdown::enrol(&router)?;
        let link = connect(&router)?;
        let mut state = router.state.locked();
        if let Some(error) = &state.closed {
            link.close();
            return Err(error.clone());
        }
        state.link = Some(link);
        drop(state);
        Ok(router)
    }

    pub fn link(&self) -> Result<Arc<dyn Link>, Error> {
        self.state.locked().link()
    }

    pub fn agreed(&self, revision: Revision) {
        self.state.locked().revision = Some(revision);
    }

    pub fn is_open(&self) -> bool {
        !self.state.locked().retired
    }

    pub fn cause_of_close(&self) -> Option<Error> {
        self.state.locked().closed.clone()
    }

    /// Lets running calls finish, but sends new ones elsewhere.
    pub fn retire(&self) {
        self.state.locked().retired = true;
    }

    pub fn close(&self, cause: Error) {
        let (link, questions) = {
            let mut state = self.state.locked();
            state.retired = true;
            state.closed.get_or_insert_with(|| cause.clone());
            (state.link.take(), std::mem::take(&mut state.questions))
        };
        self.fail_all(&cause);
        let calls = std::mem::take(&mut self.state.locked().calls);
        drop(calls);
        questions.values().for_each(|open| open.question.withdrawn.cancel());
        link.inspect(|link| link.close());
    }

    /// The server may still be running them, so each is cancelled as its caller leaves.
    pub fn fail_all(&self, error: &Error) {
        for call in self.state.locked().calls.values() {
            call.events.push(Event::Ended(Err(Failure::lost(error.clone()))));
        }
    }

    /// Gives a call an id that is never used again.
    pub fn begin(
        &self,
        may_ask: bool,
        context: &Context,
        events: &Arc<Mailbox<Event>>,
    ) -> Result<(u64, Arc<dyn Link>), Failure> {
        let mut state = self.state.locked();
        let link = state.link().map_err(|error| Failure { kind: Kind::NotRun, error })?;
        state.last_id += 1;
        let id = state.last_id;
        let (identity, client) = (self.home.identity(context), context.client.clone());
        let (peer, wants_logs) = (context.peer.clone(), context.logs != Logs::Off);
        state.calls.insert(
            id,
            Pending {
                events: events.clone(),
                identity,
                client,
                peer,
                may_ask,
                wants_logs,
                cancelled: None,
            },
        );
        if !state.roots_requests.is_empty() {
            events.push(Event::RootsWanted);
        }
        Ok((id, link))
    }

    pub fn is_awaited(&self, id: u64) -> bool {
        self.state.locked().calls.get(&id).is_some_and(|call| call.cancelled.is_none())
    }

    pub fn end(&self, id: u64, ended: Result<Outcome, Failure>) {
        let mut state = self.state.locked();
        // During the greeting, refusals are how we find out what the server speaks.
        if let (Err(failure), Some(_)) = (&ended, state.revision) {
            state.retired |= failure.kind == Kind::Unknown || !self.home.options.resend;
        }
        let call = state.calls.remove(&id);
        drop(state);
        call.inspect(|call| call.events.push(Event::Ended(ended)));
    }

    /// The caller has gone. Returns whether the server still owed it an answer.
    pub fn leave(&self, id: u64) -> bool {
        let mut state = self.state.locked();
        let owed =
            state.calls.get_mut(&id).map(|call| call.cancelled = Some(Instant::now())).is_some();
        let orphans = state.bequeath_questions(id);
        drop(state);
        orphans.iter().for_each(|question| self.answer(question, &Err(Error::cancelled())));
        owed
    }

    pub fn forget_cancelled(&self) {
        self.state
            .locked()
            .calls
            .retain(|_, call| call.cancelled.is_none_or(|when| when.elapsed() < AFTERLIFE));
    }

    /// Answers a question of the server's, unless that has been done or it was withdrawn.
    pub fn answer(&self, id: &Id, outcome: &Outcome) {
        let open = self.state.locked().questions.remove(id);
        if let Some(open) = open {
            open.question.withdrawn.cancel();
            self.respond(id, outcome);
        }
    }

    pub fn awaits_roots(&self) -> bool {
        !self.state.locked().roots_requests.is_empty()
    }

    /// Answers the waiting requests for roots and, if `lasting`, all later ones.
    pub fn answer_roots(&self, roots: Outcome, lasting: bool) {
        let mut state = self.state.locked();
        let requests = std::mem::take(&mut state.roots_requests);
        state.roots = lasting.then(|| roots.clone());
        drop(state);
        requests.iter().for_each(|id| self.respond(id, &roots));
    }

    /// `origin` is the call on whose own stream the packet came.
    pub fn receive(self: &Arc<Self>, packet: Packet, origin: Option<u64>) {
        for message in packet.into_messages().flatten() {
            match message {
                // An error that names no request is about the one whose stream it is on.
                Message::Response(id, outcome) => {
                    match (id.map_or(origin, |id| id.number()), outcome) {
                        (Some(id), outcome) => self.end(id, Ok(outcome)),
                        (None, Err(error)) => mcp::log::line(
                            &self.home.options.name,
                            format_args!("error {} names no request", error.code),
                        ),
                        (None, Ok(_)) => {}
                    }
                }
                Message::Notification(notification) => self.hear(notification, origin),
                Message::Request(id, request) => match &*request.method {
                    method::PING => self.respond(&id, &Ok(Object::new())),
                    method::LIST_ROOTS if self.home.sole_session().is_none() => {
                        self.hold_for_roots(id)
                    }
                    _ => self.pass_question(id, request, origin),
                },
            }
        }
    }

    fn hear(&self, Request { method, mut params }: Request, origin: Option<u64>) {
        let named = |params: &Object, key| params.get::<Id>(key).and_then(|id| id.number());
        let mut subscription = None;
        params.edit(meta::META, |meta| {
            subscription = named(meta, meta::SUBSCRIPTION_ID);
            meta.remove(meta::SUBSCRIPTION_ID);
        });
        match &*method {
            method::PROGRESS => {
                _ = self.tell(named(&params, meta::PROGRESS_TOKEN), Event::Progress(params));
            }
            method::ACKNOWLEDGED => _ = self.tell(subscription.or(origin), Event::Acknowledged),
            method::CANCELLED => {
                params.get("requestId").into_iter().for_each(|id| self.withdraw(&id))
            }
            method::LOG => {
                match origin.map_or_else(|| self.state.locked().owner_of_log(), Owner::Call) {
                    Owner::Call(id) => _ = self.tell(Some(id), Event::Log(params)),
                    _ => self.tell_sole_session(&Request { method, params }),
                }
            }
            method::TOOLS_CHANGED
            | method::PROMPTS_CHANGED
            | method::RESOURCES_CHANGED
            | method::RESOURCE_UPDATED => {
                self.home.events.announce(&Request { method, params });
            }
            _ => self.tell_sole_session(&Request { method, params }),
        }
    }

    /// Returns whether the call is there to be told.
    fn tell(&self, id: Option<u64>, event: Event) -> bool {
        let state = self.state.locked();
        let call = id.and_then(|id| state.calls.get(&id)).filter(|call| call.cancelled.is_none());
        call.map(|call| match event {
            Event::Progress(_) | Event::Log(_) => call.events.offer(event, MAX_QUEUED_EVENTS),
            _ => call.events.push(event),
        })
        .is_some()
    }

    fn tell_sole_session(&self, notification: &Request) {
        self.home.sole_session().inspect(|(_, session)| session.notify(notification));
    }

    fn withdraw(&self, id: &Id) {
        let mut state = self.state.locked();
        if state.is_stateless() {
            drop(state);
            // Such a server asks nothing; this is how it ends a listen request of ours.
            return id
                .number()
                .into_iter()
                .for_each(|id| self.end(id, Ok(Err(Error::cancelled()))));
        }
        let open = state.questions.remove(id);
        drop(state);
        open.inspect(|open| open.question.withdrawn.cancel());
    }

    fn hold_for_roots(&self, id: Id) {
        let mut state = self.state.locked();
        let prompted = state.calls.values().any(|call| call.may_ask);
        self.home.note_roots_habit(if prompted { Habit::DuringCalls } else { Habit::Unprompted });
        if let Some(roots) = state.roots.clone() {
            drop(state);
            return self.respond(&id, &roots);
        }
        if state.roots_requests.len() < MAX_OPEN_QUESTIONS {
            state.roots_requests.push(id);
            state.calls.values().for_each(|call| call.events.push(Event::RootsWanted));
        }
    }

    fn pass_question(self: &Arc<Self>, id: Id, request: Request, origin: Option<u64>) {
        let mut state = self.state.locked();
        if state.questions.len() >= MAX_OPEN_QUESTIONS {
            drop(state);
            return self
                .respond(&id, &Err(Error::unavailable("too many requests await the client")));
        }
        let owner = origin.map_or_else(|| state.owner_of_question(), Owner::Call);
        let call = if let Owner::Call(call) = owner { Some(call) } else { None };
        let asker = call.and_then(|call| state.calls.get(&call));
        let asker = asker.filter(|asker| asker.cancelled.is_none());
        let guessed_for = asker.filter(|_| origin.is_none()).map(|asker| asker.identity);
        let peer = asker.and_then(|asker| asker.peer.clone());
        // A lone client is asked whether or not a call of its own is running.
        let (call, live) = match self.home.sole_session() {
            Some((client, session)) => (None, Some((client, peer.unwrap_or(session)))),
            None => {
                let client = asker.map(|asker| asker.client.clone());
                (call, client.filter(|client| client.answers_live()).zip(peer))
            }
        };
        let question = Question { id: id.clone(), request, withdrawn: Cancel::default() };
        let since = Instant::now();
        let open = OpenQuestion { question: question.clone(), call, guessed_for, since };
        state.questions.insert(id.clone(), open);
        drop(state);

        if let Some((client, peer)) = live {
            return self.ask_live(question, &client, peer);
        }
        if !self.tell(call, Event::Question(question)) {
            let reason = match owner {
                Owner::Unclear => {
                    "several clients have calls running, so it is not clear which to ask; set `share = false` for this server"
                }
                _ => "no client is there to ask",
            };
            mcp::log::line(
                &self.home.options.name,
                format_args!("refused a request for input: {reason}"),
            );
            self.answer(&id, &Err(Error::unavailable(reason)));
        }
    }

    /// Puts a question to a client that takes requests, and passes on its answer.
    fn ask_live(self: &Arc<Self>, question: Question, client: &Client, peer: Arc<dyn Peer>) {
        let (id, router) = (question.id.clone(), self.clone());
        let accepted = client.accepts(&question.request);
        let ask = move || {
            let outcomes = peer.ask(&[&question.request], &question.withdrawn);
            outcomes.iter().for_each(|outcome| router.answer(&question.id, outcome));
        };
        if let Err(error) = accepted.and_then(|()| threads::run(ask)) {
            self.answer(&id, &Err(error));
        }
    }

    fn respond(&self, id: &Id, outcome: &Outcome) {
        self.link().into_iter().for_each(|link| link.post(encode::response(Some(id), outcome)));
    }
}

impl State {
    fn is_stateless(&self) -> bool {
        self.revision.is_some_and(Revision::is_stateless)
    }

    fn link(&self) -> Result<Arc<dyn Link>, Error> {
        self.link.clone().ok_or_else(|| {
            self.closed.clone().unwrap_or_else(|| Error::unavailable("not connected"))
        })
    }

    /// A stateless server logs only for the requests that ask it to.
    fn owner_of_log(&self) -> Owner {
        self.owner_among(|_, call| call.wants_logs || !self.is_stateless())
    }

    /// Passes the questions of a call that has ended to an earlier one that may be their true asker,
    /// and returns those for which there is none.
    fn bequeath_questions(&mut self, ended: u64) -> Vec<Id> {
        let mut orphans = Vec::new();
        for (id, open) in self.questions.iter_mut().filter(|(_, open)| open.call == Some(ended)) {
            let heir = self.calls.range(..ended).rfind(|(_, call)| {
                call.may_ask && call.cancelled.is_none() && Some(call.identity) == open.guessed_for
            });
            let Some((&heir_id, heir)) = heir else {
                orphans.push(id.clone());
                continue;
            };
            open.call = Some(heir_id);
            if !heir.client.answers_live() {
                heir.events.push(Event::Question(open.question.clone()));
            }
        }
        orphans
    }

    /// A stateless client may abandon a parked call without a word, so such a call is not taken to
    /// be the one that asks now, if another can be.
    fn owner_of_question(&self) -> Owner {
        let old = self.questions.values().filter(|open| open.since.elapsed() >= SIBLING_WINDOW);
        let waiting: HashSet<u64> = old.filter_map(|open| open.call).collect();
        let is_parked = |id, call: &Pending| !call.client.answers_live() && waiting.contains(&id);
        match self.owner_among(|id, call| call.may_ask && !is_parked(id, call)) {
            Owner::Nobody => self.owner_among(|_, call| call.may_ask),
            owner => owner,
        }
    }

    fn owner_among(&self, is_candidate: impl Fn(u64, &Pending) -> bool) -> Owner {
        let mut candidates = self.calls.iter().filter(|(id, call)| is_candidate(**id, call));
        let Some((_, first)) = candidates.clone().next() else { return Owner::Nobody };
        if candidates.clone().any(|(_, call)| call.identity != first.identity) {
            return Owner::Unclear;
        }
        candidates
            .rfind(|(_, call)| call.cancelled.is_none())
            .map_or(Owner::Nobody, |(id, _)| Owner::Call(*id))
    }
}
