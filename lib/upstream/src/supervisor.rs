//! Keeps one connection to a server: makes it at the first use, and another after it is lost.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use mcp::sync::{Lock, Monitor};
use mcp::{
    Cancel, Client, Context, Error, Events, Level, Object, Outcome, Request, method, threads,
};

use crate::backoff::Backoff;
use crate::call::too_late;
use crate::connection::Connection;
use crate::greeting::{Greeting, Opener, Target};
use crate::in_use::InUse;
use crate::log::Log;
use crate::options::Options;
use crate::status::{Details, Idle, Status};

/// Stands for "no limit", and still fits an `Instant`.
const LONGEST_START: Duration = Duration::from_secs(365 * 24 * 3600);
/// Of the notifications that wait for a start. Later ones are dropped.
const MAX_UNSENT_BYTES: usize = 64 << 10;

/// Runs before each start, and may block. It says what to connect to, and may amend the options.
pub type Launch = Box<dyn Fn(&mut Options) -> Result<Target, Error> + Send + Sync>;

pub struct Supervisor {
    pub options: Options,
    pub events: Events,
    launch: Launch,
    state: Mutex<State>,
    /// Held while the server is told of a change, so that it hears of changes in order.
    /// Taken before `state`.
    subscriptions: Mutex<BTreeSet<String>>,
}

struct State {
    phase: Phase,
    /// When the present phase's start began.
    started: Instant,
    /// Whom the server is greeted for.
    client: Arc<Client>,
    /// The latest, which outlasts its connection.
    greeting: Option<Arc<Greeting>>,
    secrets: Vec<String>,
    log: Arc<Log>,
    /// Whether the latest connection has failed, and why, if that was known at once.
    has_failed: bool,
    cause: Option<String>,
    backoff: Backoff,
    last_call_began: Instant,
    last_call_ended: Instant,
    /// Whether the present connection has run a call, and so may hold something of its client's.
    has_served: bool,
    /// Why one that had served is gone, until its client is told.
    loss: Option<String>,
    /// What the client has announced while the server was not running.
    unsent: Vec<Request>,
}

enum Phase {
    Stopped,
    /// As `Stopped`, but not by our will.
    Lost,
    Starting(Arc<Start>),
    Running(Arc<Connection>),
}

#[derive(Default)]
struct Start {
    made: Monitor<Option<Result<InUse, Error>>>,
    abort: Cancel,
}

impl Supervisor {
    pub fn new(options: Options, launch: Launch) -> Arc<Supervisor> {
        let now = Instant::now();
        let state = Mutex::new(State {
            phase: Phase::Stopped,
            started: now,
            client: Context::detached().client,
            greeting: None,
            secrets: options.secrets.clone(),
            log: Arc::default(),
            has_failed: false,
            cause: None,
            backoff: Backoff::default(),
            last_call_began: now,
            last_call_ended: now,
            has_served: false,
            loss: None,
            unsent: Vec::new(),
        });
        let (events, subscriptions) = Default::default();
        Arc::new(Supervisor { options, events, launch, state, subscriptions })
    }

    /// The state, in which a connection that has ended is no longer running.
    fn state(&self) -> MutexGuard<'_, State> {
        let mut state = self.state.locked();
        if let Phase::Running(connection) = &state.phase
            && !connection.channel.is_open()
        {
            let cause = connection.channel.cause_of_close();
            let cause = cause.map(|cause| cause.message);
            // A remote keeps what it holds, for all we know.
            state.has_served &= connection.greeting.is_child;
            state.fail(cause);
        }
        state
    }

    /// The same, once a server that is not shared belongs to this client.
    fn state_for(&self, client: &Arc<Client>) -> MutexGuard<'_, State> {
        let mut state = self.state();
        if self.options.shared || client.id == state.client.id {
            return state;
        }
        match (&state.phase, state.client.answers_live(), client.answers_live()) {
            // On stdio, a client may probe statelessly and then open a session, or open a second one.
            (_, had_session, true) if !had_session || client.id > state.client.id => {
                state.greet_anew(client.clone(), "its client has opened a new session");
            }
            (Phase::Stopped | Phase::Lost, false, false) => {
                state.client = told_of_both(&state.client, client);
            }
            // A stateless client declares its capabilities each time, and this server hears them once.
            (Phase::Running(connection), false, false)
                if !connection.greeting.revision.is_stateless()
                    && declares_more(client, &state.client) =>
            {
                let both = told_of_both(&state.client, client);
                state.greet_anew(both, "its client has declared more capabilities");
            }
            _ => {}
        }
        state
    }

    /// What the server last said of itself to this client.
    pub fn known_greeting(&self, client: &Arc<Client>) -> Option<Arc<Greeting>> {
        self.state_for(client).greeting.clone()
    }

    pub fn running(&self) -> Option<InUse> {
        match &self.state().phase {
            Phase::Running(connection) => Some(InUse::new(connection)),
            _ => None,
        }
    }

    pub fn connect(self: &Arc<Self>, context: &Context) -> Result<InUse, Error> {
        let mut state = self.state_for(&context.client);
        state.last_call_began = Instant::now();
        let start = match &state.phase {
            Phase::Running(connection) => return Ok(InUse::new(connection)),
            Phase::Starting(start) => start.clone(),
            Phase::Stopped | Phase::Lost => self.start(&mut state)?,
        };
        drop(state);
        let alarm = Arc::downgrade(&start);
        context.cancel.on_cancel(move || {
            if let Some(start) = alarm.upgrade() {
                start.made.change(|_| ());
            }
        });
        let is_over = |made: &Option<_>| made.is_some() || context.cancel.is_cancelled();
        let made = start.made.wait(context.deadline, is_over).clone();
        match made {
            _ if context.cancel.is_cancelled() => Err(Error::cancelled()),
            Some(made) => made,
            None => Err(too_late(method::INITIALIZE)),
        }
    }

    /// On a thread of its own, so that each caller can give up waiting.
    fn start(self: &Arc<Self>, state: &mut State) -> Result<Arc<Start>, Error> {
        let (this, start, client) = (self.clone(), Arc::<Start>::default(), state.client.clone());
        let (ours, pause) = (start.clone(), state.backoff.pause(Instant::now()));
        threads::spawn("start", move || {
            let made = this.open(client, pause, &ours.abort);
            this.finish(&ours, made);
        })?;
        (state.phase, state.started) = (Phase::Starting(start.clone()), Instant::now());
        Ok(start)
    }

    fn open(&self, client: Arc<Client>, pause: Duration, abort: &Cancel) -> Result<InUse, Error> {
        let _starting = config::Starting::begin(&self.options.name);
        let mut options = self.options.clone();
        let target = (self.launch)(&mut options)?;
        let (log, mut state) = (Arc::<Log>::default(), self.state.locked());
        (state.secrets, state.log) = (options.secrets.clone(), log.clone());
        drop(state);
        // To try a remote costs little, so a caller is not kept waiting for that.
        if matches!(target, Target::Child(_)) {
            abort.sleep(pause)?;
        }
        let deadline = Instant::now() + options.start_timeout.min(LONGEST_START);
        let (target, options, client, events, log) =
            (&target, &options, &client, &self.events, &log);
        let (channel, greeting) =
            Opener { target, options, client, events, log, abort, deadline }.greet()?;
        Ok(InUse::new(&Arc::new(Connection::new(channel, greeting))))
    }

    fn finish(&self, start: &Arc<Start>, made: Result<InUse, Error>) {
        let uris = self.subscriptions.locked();
        if let Ok(connection) = &made {
            connection.subscribe_to(&uris);
        }
        let mut state = self.state.locked();
        match &made {
            _ if start.abort.is_cancelled() => {}
            Ok(connection) => {
                for notification in state.unsent.drain(..) {
                    connection.notify(&notification);
                }
                state.phase = Phase::Running(Arc::clone(connection));
                (state.greeting, state.has_failed) = (Some(connection.greeting.clone()), false);
                state.last_call_ended = Instant::now();
            }
            Err(error) => state.fail(Some(error.message.clone())),
        }
        drop(state);
        start.made.change(|slot| *slot = Some(made));
    }

    /// Starts nothing: a server that is not running hears it once it has been greeted.
    pub fn notify(&self, notification: &Request) {
        let mut state = self.state();
        match &state.phase {
            // What one client says is not for a server that keeps state for others too.
            Phase::Running(connection)
                if self.options.shared && !connection.is_stateless_remote() => {}
            Phase::Running(connection) => connection.notify(notification),
            _ if self.options.shared => {}
            // A server that starts asks for the roots anyway, and has no request in progress.
            _ if matches!(&*notification.method, method::ROOTS_CHANGED | method::PROGRESS) => {}
            _ => {
                let size = |it: &Request| size_of::<Request>() + it.method.len() + it.params.size();
                if state.unsent.iter().chain([notification]).map(size).sum::<usize>()
                    <= MAX_UNSENT_BYTES
                {
                    state.unsent.push(notification.clone());
                }
            }
        }
    }

    /// Tells the client if the server that is about to run its call has replaced another.
    pub fn note_call(&self, request: &Request, context: &Context) {
        if !request.may_need_input() {
            return;
        }
        let mut state = self.state.locked();
        state.has_served = true;
        let Some(cause) = state.loss.take() else { return };
        drop(state);
        let news = format!("the server was started afresh, and has lost what it held: {cause}");
        mcp::log::line(&self.options.name, &news);
        let params = Object::new().with("level", &Level::Warning).with("logger", "wmcp");
        let message = Request::new(method::LOG, params.with("data", &news));
        match self.options.shared {
            true => self.events.announce(&message),
            false => context.relay(&message),
        }
    }

    pub fn note_call_ended(&self) {
        self.state.locked().last_call_ended = Instant::now();
    }

    pub fn succeed(&self, earlier: &Supervisor, cause: &str) {
        let earlier = earlier.state.locked();
        let loss = if earlier.has_served { Some(cause.to_owned()) } else { earlier.loss.clone() };
        drop(earlier);
        let mut state = self.state.locked();
        if !state.has_served {
            state.loss = loss;
        }
    }

    /// Running calls finish. A start is given up.
    pub fn stop(&self, cause: &str) {
        self.state().stop(cause);
    }

    /// Returns whether it was idle.
    pub fn stop_if_idle(&self, cause: &str) -> bool {
        let mut state = self.state();
        let is_idle = state.is_idle();
        if is_idle {
            state.stop(cause);
        }
        is_idle
    }

    pub fn status(&self) -> Status {
        let has_subscribers = !self.subscriptions.try_lock().is_ok_and(|uris| uris.is_empty());
        let state = self.state();
        let (since, last_call_began) = (state.last_call_ended, state.last_call_began);
        Status {
            starting: matches!(state.phase, Phase::Starting(_)),
            running: matches!(state.phase, Phase::Running(_)),
            revision: state.greeting.as_ref().map(|greeting| greeting.revision),
            fault: state.has_failed.then(|| state.fault()),
            idle: state.is_idle().then_some(Idle { since, last_call_began, has_subscribers }),
        }
    }

    pub fn details(&self) -> Details {
        let process_id = self.running().and_then(|it| it.channel.process_id.get().copied());
        let state = self.state.locked();
        let client = state.client.info.as_deref().and_then(mcp::tools::name_of);
        Details { process_id, client }
    }

    pub fn secrets(&self) -> Vec<String> {
        self.state.locked().secrets.clone()
    }

    pub fn subscribe(&self, connection: &Connection, uri: &str) -> Outcome {
        let mut uris = self.subscriptions.locked();
        if !uris.insert(uri.to_owned()) {
            return Ok(Object::new());
        }
        let outcome = connection.change_subscription(method::SUBSCRIBE, uri, &uris);
        if outcome.is_err() {
            uris.remove(uri);
        }
        outcome
    }

    /// Does nothing while the resource has a subscriber by another way.
    pub fn unsubscribe(&self, uri: &str) {
        let mut uris = self.subscriptions.locked();
        if !self.events.has_subscriber(uri)
            && uris.remove(uri)
            && let Some(connection) = self.running()
        {
            // Updates that still come are dropped for want of a subscriber.
            let _ = connection.change_subscription(method::UNSUBSCRIBE, uri, &uris);
        }
    }

    /// Subscribers make no calls, so it is we who connect and listen again for them.
    pub fn maintain(self: &Arc<Self>) {
        if let Some(connection) = self.running() {
            if let Ok(link) = connection.channel.link() {
                link.release_streams();
            }
            if connection.must_listen_again() {
                let this = self.clone();
                let _ = threads::run(move || connection.subscribe_to(&this.subscriptions.locked()));
            }
        } else if self.subscriptions.try_lock().is_ok_and(|uris| !uris.is_empty()) {
            let mut state = self.state();
            if matches!(state.phase, Phase::Lost) && state.backoff.pause(Instant::now()).is_zero() {
                let _ = self.start(&mut state);
            }
        }
    }
}

fn declares_more(later: &Client, earlier: &Client) -> bool {
    later.capabilities.iter().any(|(name, _)| !earlier.capabilities.has(name))
}

/// One stateless client, with all that it has declared in two requests.
fn told_of_both(earlier: &Client, later: &Client) -> Arc<Client> {
    let capabilities = Object::of(&earlier.capabilities.overlaid(&later.capabilities));
    Client::stateless(later.info.clone().or_else(|| earlier.info.clone()), capabilities)
}

impl State {
    fn greet_anew(&mut self, client: Arc<Client>, cause: &str) {
        self.stop(cause);
        (self.greeting, self.client) = (None, client);
    }

    fn is_idle(&self) -> bool {
        matches!(&self.phase, Phase::Running(connection) if connection.is_idle())
    }

    fn stop(&mut self, cause: &str) {
        if let Phase::Starting(start) = std::mem::replace(&mut self.phase, Phase::Stopped) {
            start.abort.cancel();
        }
        self.note_loss(cause);
    }

    fn note_loss(&mut self, cause: &str) {
        if std::mem::take(&mut self.has_served) {
            self.loss = cause.lines().next().map(str::to_owned);
        }
    }

    /// A child closes its output a moment before its exit status is known.
    fn fault(&self) -> String {
        self.cause.clone().or_else(|| self.log.death()).unwrap_or("the connection was lost".into())
    }

    fn fail(&mut self, cause: Option<String>) {
        (self.phase, self.has_failed, self.cause) = (Phase::Lost, true, cause);
        self.note_loss(&self.fault());
        self.backoff.note_failure(self.started, Instant::now());
    }
}
