//! Sorts what one connection's server sends, so that each message reaches the client it is for.

mod owner;
mod questions;

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use mcp::sync::{Lock, Lookout, Mailbox};
use mcp::{
    Client, Context, Error, Id, Logs, Message, Object, Outcome, Packet, Peer, Request, Revision,
    encode, meta, method,
};

use crate::home::Home;
use crate::link::{Failure, Kind, Link};
use crate::shutdown;
use owner::Served;
use questions::OpenQuestion;
pub use questions::Question;

/// Questions that a server puts together arrive within this time of each other.
pub const SIBLING_WINDOW: Duration = Duration::from_millis(50);
/// How long a cancelled call is taken to be running still, and so able to log or ask.
const AFTERLIFE: Duration = Duration::from_secs(10);
/// Past this many unread events, a call's progress and logs are dropped.
const MAX_QUEUED_EVENTS: usize = 10_000;

/// What a waiting call is told.
pub enum Event {
    Ended(Result<Outcome, Failure>),
    Progress(Object),
    Log(Object),
    /// For a stateless client, which the call itself must ask.
    Question(Question),
    /// Another thread is putting this to the call's client.
    Asking(Question),
    RootsWanted,
    /// The server has taken up a listen request.
    Acknowledged,
    /// The caller's context has changed.
    Wake,
}

pub struct Router {
    pub home: Arc<Home>,
    state: Mutex<State>,
    retired: AtomicBool,
    /// Whether the latest call began after the one before it had ended.
    last_was_alone: AtomicBool,
    lookout: Lookout,
}

#[derive(Default)]
struct State {
    link: Option<Arc<dyn Link>>,
    closed: Option<Error>,
    /// `None` until the greeting has succeeded.
    revision: Option<Revision>,
    last_id: u64,
    calls: BTreeMap<u64, Pending>,
    served: Served,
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
    logs: Logs,
    cancelled: Option<Instant>,
}

impl Router {
    pub fn open(
        home: &Arc<Home>,
        connect: impl FnOnce(&Arc<Router>) -> Result<Arc<dyn Link>, Error>,
    ) -> Result<Arc<Router>, Error> {
        let (state, retired, last_was_alone, lookout) = Default::default();
        let router =
            Arc::new(Router { home: home.clone(), state, retired, last_was_alone, lookout });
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
        let (link, questions) = {
            let mut state = self.state.locked();
            self.retire();
            state.closed.get_or_insert_with(|| cause.clone());
            (state.link.take(), std::mem::take(&mut state.questions))
        };
        questions.values().for_each(|open| open.question.withdrawn.cancel());
        self.fail_all(&cause);
        let calls = std::mem::take(&mut self.state.locked().calls);
        drop(calls);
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
        request: &Request,
        is_stateless: bool,
        context: &Context,
        events: &Arc<Mailbox<Event>>,
    ) -> Result<(u64, Arc<dyn Link>), Failure> {
        let mut state = self.state.locked();
        let link = state.link().map_err(|error| Failure { kind: Kind::NotRun, error })?;
        self.last_was_alone.store(!state.calls.contains_key(&state.last_id), Relaxed);
        state.last_id += 1;
        let id = state.last_id;
        let call = Pending {
            events: events.clone(),
            identity: self.home.identity(context),
            client: context.client.clone(),
            peer: context.peer.clone(),
            may_ask: request.may_need_input() && !is_stateless,
            logs: context.logs,
            cancelled: None,
        };
        if request.may_need_input() {
            state.served.add(call.identity);
        }
        state.calls.insert(id, call);
        if !state.roots_requests.is_empty() {
            events.push(Event::RootsWanted);
        }
        Ok((id, link))
    }

    /// A call's next event. Many calls at once keep the processor awake by themselves.
    pub fn next_event(&self, events: &Mailbox<Event>, deadline: Option<Instant>) -> Option<Event> {
        let sleep = || events.pop(deadline);
        if self.last_was_alone.load(Relaxed) {
            self.lookout.wait(|| events.try_pop(), sleep)
        } else {
            sleep()
        }
    }

    pub fn is_awaited(&self, id: u64) -> bool {
        self.state.locked().awaited(id).is_some()
    }

    pub fn end(&self, id: u64, ended: Result<Outcome, Failure>) {
        let mut state = self.state.locked();
        // During the greeting, refusals are how we find out what the server speaks.
        if let (Err(failure), Some(_)) = (&ended, state.revision)
            && (failure.kind == Kind::Unknown || !self.home.options.resend)
        {
            self.retire();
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
                self.tell(named(&params, meta::PROGRESS_TOKEN), Event::Progress(params));
            }
            method::ACKNOWLEDGED => self.tell(subscription.or(origin), Event::Acknowledged),
            method::CANCELLED => {
                params.get("requestId").into_iter().for_each(|id| self.withdraw(&id))
            }
            method::LOG => match origin.or_else(|| self.state.locked().owner_of_log(&self.home)) {
                Some(id) => self.tell(Some(id), Event::Log(params)),
                None => self.tell_sole_session(&Request { method, params }),
            },
            method::TOOLS_CHANGED
            | method::PROMPTS_CHANGED
            | method::RESOURCES_CHANGED
            | method::RESOURCE_UPDATED => {
                self.home.events.announce(&Request { method, params });
            }
            _ => self.tell_sole_session(&Request { method, params }),
        }
    }

    fn tell(&self, id: Option<u64>, event: Event) {
        let state = self.state.locked();
        if let Some(call) = id.and_then(|id| state.awaited(id)) {
            call.events.offer(event, MAX_QUEUED_EVENTS);
        }
    }

    fn tell_sole_session(&self, notification: &Request) {
        self.home.sole_session().inspect(|(_, session)| session.notify(notification));
    }

    fn respond(&self, id: &Id, outcome: &Outcome) {
        self.link().into_iter().for_each(|link| link.post(encode::response(Some(id), outcome)));
    }
}

impl State {
    fn awaited(&self, id: u64) -> Option<&Pending> {
        self.calls.get(&id).filter(|call| call.cancelled.is_none())
    }

    fn is_stateless(&self) -> bool {
        self.revision.is_some_and(Revision::is_stateless)
    }

    fn link(&self) -> Result<Arc<dyn Link>, Error> {
        self.link.clone().ok_or_else(|| {
            self.closed.clone().unwrap_or_else(|| Error::unavailable("not connected"))
        })
    }
}
