//! Answers an agent's opening requests from disk, so that a server starts only when it is needed.
//!
//! The `cache` has a `record` for each `identity`. A record only predicts the next start, so each real
//! `run` is compared with it, and with what clients were told, which is `advertised`.

mod advertised;
mod cache;
mod identity;
mod record;
mod run;

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, MutexGuard, Weak};
use std::time::{Duration, Instant};

use mcp::sync::Monitor;
use mcp::{
    Cancel, Client, Context, Description, Error, Events, Object, Outcome, Raw, Request, Server,
    Watch, meta, method, page, threads, tools,
};
use serde::{Deserialize, Serialize};
use upstream::{Idle, Running, Upstream};

use crate::definitions::definition::Definition;
use crate::lists::{LISTS, List, TOOLS};
use advertised::Advertised;
use cache::Cache;
use record::{Answer, Record};
use run::Run;

/// For a server that was started only to be listed: time for a call that is on its way.
const UNUSED_LIFETIME: Duration = Duration::from_secs(10);
/// For a list that no client has asked for.
const SURVEY_PATIENCE: Duration = Duration::from_secs(10);
/// How long a first call waits for the tools of a server that answers other requests.
const TOOLS_PATIENCE: Duration = Duration::from_millis(750);
/// How long a first listing waits for the other lists, since the agent may leave at once.
const OTHERS_PATIENCE: Duration = Duration::from_millis(250);

/// Asks that a `tools/list` reach the running server. It travels in `_meta`, so that it also crosses
/// a gateway.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Live {
    /// Its latest list will do, until it announces a change or the list's `ttlMs` is over.
    Ask,
    /// It is asked again, since it may have gained a tool without saying so.
    Repeat,
    /// Also renews what is remembered, for every client and folder.
    Renew,
}

impl Live {
    const KEY: &str = "wmcp/catalog";

    pub fn list_tools(self) -> Request {
        let meta = Object::new().with(Live::KEY, &self);
        Request::new(method::LIST_TOOLS, Object::new().with(meta::META, &meta))
    }

    fn of(request: &Request) -> Option<Live> {
        request.params.object(meta::META)?.get(Live::KEY)
    }
}

/// What the server listed at its latest start, for whichever client. Not filtered.
pub(crate) fn remembered_tools(definition: &Definition) -> Option<Vec<Raw>> {
    Cache::of(definition, false).newest()?.outcome(&TOOLS)?.ok()?.get(TOOLS.key)
}

pub(crate) struct Catalog {
    this: Weak<Catalog>,
    name: String,
    upstream: Arc<Upstream>,
    cache: Cache,
    is_lazy: bool,
    is_shared: bool,
    /// Whether its clients act on what they are told. A person at a command line has read none of it.
    serves_agents: bool,
    state: Monitor<State>,
    /// How often the server has announced that its tools have changed.
    changes: Arc<AtomicU64>,
    /// Ends the surveys.
    gone: Cancel,
    _watch: Watch,
}

#[derive(Default)]
struct State {
    /// The record that clients were last greeted from, with the kind of client that it is for.
    prediction: Option<(String, Arc<Record>)>,
    advertised: Advertised,
    /// The latest, which may have ended.
    run: Option<Run>,
}

/// A request for a list, as things stood when it was sent.
#[derive(Clone, Copy)]
struct Asked {
    list: &'static List,
    run: u64,
    changes: u64,
    is_before_calls: bool,
}

impl Catalog {
    pub(crate) fn new(
        upstream: Arc<Upstream>,
        definition: &Definition,
        is_shared: bool,
        serves_agents: bool,
    ) -> Arc<Catalog> {
        let changes = Arc::<AtomicU64>::default();
        let counter = changes.clone();
        let watch = upstream.events().watch(move |event| {
            counter.fetch_add(u64::from(event.method == method::TOOLS_CHANGED), SeqCst);
        });
        Arc::new_cyclic(|this| Catalog {
            this: this.clone(),
            name: definition.server.name.clone(),
            upstream,
            cache: Cache::of(definition, is_shared),
            is_lazy: definition.server.lazy,
            is_shared,
            serves_agents,
            state: Monitor::default(),
            changes,
            gone: Cancel::default(),
            _watch: watch,
        })
    }

    /// Looks after a server that has only been listed: follows the changes that it announces, and
    /// stops it once its record can stand in for it.
    pub(crate) fn maintain(&self, idle: Idle, may_stop: bool) {
        let Some(running) = self.upstream.running() else { return };
        // Held meanwhile, so that no call becomes its first.
        let mut state = self.state.peek();
        let mut starts_with_agent = !self.is_lazy || record::may_speak_first(&running.greeting());
        if let Some(run) = state.run.as_mut().filter(|run| run.number == running.number()) {
            if run.is_used {
                return;
            }
            if run.needs_recheck(self.changes.load(SeqCst)) {
                return self.survey(run, &running, [&TOOLS]);
            }
            starts_with_agent |= run.has_listed(&TOOLS) && !run.record.is_reliable();
        }
        drop(running);
        let is_due = !idle.has_subscribers && idle.since.elapsed() >= UNUSED_LIFETIME;
        if may_stop && is_due && !starts_with_agent {
            self.upstream.stop_if_idle("it was started only to be listed");
        }
    }

    /// What a server that is not running will say. Reads the disk, which others may have renewed.
    fn predict(&self, client: &Client) -> Option<Arc<Record>> {
        let kind = Some(self.cache.identity.kind_of(client)).filter(|_| self.is_lazy)?;
        let stored = self.cache.usable(client);
        let mut state = self.state.peek();
        // Without a cache to write to, the start that we have stopped still needs no second one.
        let latest = || {
            let run = state.run.as_ref().filter(|run| !run.is_used && run.record.is_reliable())?;
            (self.cache.identity.kind_of(&run.client) == kind).then(|| run.record.clone())
        };
        let record = stored.or_else(latest).map(Arc::new);
        state.prediction = record.clone().map(|record| (kind, record));
        record
    }

    fn predicted_list(&self, list: &List, client: &Client) -> Option<Outcome> {
        let (kind, prediction) =
            (self.cache.identity.kind_of(client), self.state.peek().prediction.clone());
        let greeted_from = prediction.filter(|(whose, _)| *whose == kind).map(|(_, record)| record);
        let record = greeted_from.or_else(|| self.predict(client))?;
        let outcome = record.outcome(list)?;
        if let Some(answer) = record.answers.get(list.method) {
            self.state.peek().advertised.set_list(list, answer);
        }
        Some(outcome)
    }

    /// The state, with a `run` for this start or a later one.
    fn state_of(&self, running: &Running, client: &Arc<Client>) -> MutexGuard<'_, State> {
        let mut state = self.state.peek();
        if state.run.as_ref().is_none_or(|run| run.number < running.number()) {
            let run = Run::new(running, client, &self.cache, state.advertised.has_list(&TOOLS));
            state.advertised.check_instructions(&run.record.description);
            (state.run, state.prediction) = (Some(run), None);
        }
        state
    }

    fn asked(&self, list: &'static List, run: &Run) -> Asked {
        let changes = self.changes.load(SeqCst);
        Asked { list, run: run.number, changes, is_before_calls: !run.is_used }
    }

    /// Asks a new start for the `wanted` among its lists. Returns whether it was new.
    fn survey_new(&self, run: &mut Run, running: &Running, wanted: impl Fn(&List) -> bool) -> bool {
        let is_new = !run.is_used && run.surveys.is_none();
        if is_new {
            // Some servers have tools and do not say so.
            let greeting = running.greeting();
            let has = |list: &List| list.is_tools() || list.is_declared(&greeting);
            self.survey(run, running, LISTS.into_iter().filter(|list| has(list) && wanted(list)));
        }
        is_new
    }

    /// Asks for the lists all at once, in the background.
    fn survey(
        &self,
        run: &mut Run,
        running: &Running,
        lists: impl IntoIterator<Item = &'static List>,
    ) {
        let begin = |list: &'static List| {
            let (this, running, asked) =
                (self.this.clone(), running.clone(), self.asked(list, run));
            let context = Context { cancel: self.gone.clone(), ..Context::new(run.client.clone()) };
            threads::run(move || {
                let context = context.within(SURVEY_PATIENCE);
                let answer =
                    list.answer(running.call(&list.request(), &context), &running, &context);
                if let Some(this) = this.upgrade() {
                    this.end_survey(asked, answer.ok());
                }
            })
        };
        let begun = lists.into_iter().flat_map(begin).count();
        *run.surveys.get_or_insert(0) += begun;
    }

    fn end_survey(&self, asked: Asked, answer: Option<Answer>) {
        self.note(asked, answer.as_ref(), None);
        self.state.change(|state| {
            let Some(run) = state.run.as_mut().filter(|run| run.number == asked.run) else {
                return;
            };
            run.surveys = run.surveys.map(|left| left - 1);
            if run.surveys == Some(0) {
                run.save(&self.cache, || self.upstream.secrets());
            }
        });
    }

    /// Takes in the running server's answer, or that there was none. `reader` is the client that
    /// gets it; the others hear of a difference.
    fn note(&self, asked: Asked, answer: Option<&Answer>, reader: Option<&Client>) {
        let list = asked.list;
        let has_changed = self.state.change(|State { run, advertised, .. }| {
            let run = run.as_mut().filter(|run| run.number == asked.run)?;
            if list.is_tools() {
                run.set_tools(answer, asked.changes);
                run.awaits_tools = false;
            }
            let answer = answer?;
            if list.is_tools() && asked.is_before_calls && !run.has_listed(list) {
                advertised.check_tools(answer);
            }
            if asked.is_before_calls {
                run.remember(list, answer.clone());
            }
            if let Some(reader) = reader.filter(|_| list.is_tools()) {
                advertised.has_listed_tools(reader);
            }
            (reader.is_some() || advertised.has_list(list))
                .then(|| advertised.set_list(list, answer))
        });
        if has_changed == Some(true) && (reader.is_none() || self.is_shared) {
            self.events().list_changed(list.notification);
        }
    }

    /// Waits for the latest run to be `ready`, and returns whether it is.
    fn wait(&self, patience: Duration, ready: impl Fn(&Run) -> bool) -> bool {
        let is_ready = |state: &State| state.run.as_ref().is_none_or(&ready);
        is_ready(&self.state.wait(Some(Instant::now() + patience), is_ready))
    }

    fn save(&self) {
        if let Some(run) = &mut self.state.peek().run {
            run.save(&self.cache, || self.upstream.secrets());
        }
    }

    fn list(&self, list: &'static List, request: &Request, context: &Context) -> Outcome {
        let (live, client) = (Live::of(request), &context.client);
        if live.is_none()
            && self.upstream.running().is_none()
            && let Some(outcome) = self.predicted_list(list, client)
        {
            return outcome;
        }
        let running = self.upstream.connect(context)?;
        let mut state = self.state_of(&running, client);
        let run = state.run.as_mut().expect("just made");
        let asked = self.asked(list, run);
        match live.filter(|_| list.is_tools()) {
            Some(Live::Renew) => run.renew(&self.cache),
            Some(Live::Ask) => {
                if let Some(tools) = run.current_tools(asked.changes) {
                    return Ok(tools);
                }
            }
            Some(Live::Repeat) | None => {}
        }
        let is_first = self.survey_new(run, &running, |other| other.method != list.method);
        drop(state);

        let outcome = self.upstream.call(request, context);
        let has_more = outcome.as_ref().is_ok_and(|page| page::next_cursor(page).is_some());
        if has_more && !asked.is_before_calls && live.is_none() {
            // Nothing is to be remembered, so the client turns the pages itself.
            self.note(asked, None, None);
            self.state.peek().advertised.forget_list(list);
            return outcome;
        }
        let own =
            if live.is_some() { context.aside() } else { context.aside().within(SURVEY_PATIENCE) };
        let answer = list.answer(outcome.clone(), &running, &own).ok();
        self.note(asked, answer.as_ref(), live.is_none().then_some(client));
        if is_first && live.is_none_or(|live| live == Live::Renew) {
            self.wait(OTHERS_PATIENCE, |run| run.surveys == Some(0));
        }
        self.save();
        match answer {
            Some(Answer::Whole(tools)) if live.is_some() => {
                if live == Some(Live::Renew) {
                    self.cache.forget_all_unlike(&self.cache.key(client));
                }
                Ok(tools)
            }
            _ => outcome,
        }
    }

    /// A server that answers in order has its list out before its ping, and would keep a call
    /// waiting as long. Any other is not waited for.
    fn await_tools(&self, running: &Running, context: &Context) {
        let have_come = |run: &Run| !run.awaits_tools;
        if !self.wait(TOOLS_PATIENCE, have_come) {
            let ping = Request::new(method::PING, Object::new());
            let _ = running.call(&ping, &context.aside().within(SURVEY_PATIENCE));
            self.wait(OTHERS_PATIENCE, have_come);
        }
        self.save();
    }

    /// Starts the server for a request that is no listing. Returns why that is not to run.
    fn objection(&self, request: &Request, context: &Context) -> Result<Option<Object>, Error> {
        let (began, client) = (Instant::now(), &context.client);
        let running = self.upstream.connect(context)?;
        let mut state = self.state_of(&running, client);
        let State { run, advertised, .. } = &mut *state;
        let run = run.as_mut().expect("just made");
        // No other list, since a server that answers in order would keep the call waiting for it.
        self.survey_new(run, &running, |list| advertised.has_list(list));
        run.is_used = true;
        if request.method != method::CALL_TOOL {
            return Ok(None);
        }
        if run.awaits_tools {
            drop(state);
            self.await_tools(&running, context);
            state = self.state.peek();
            state.run.iter_mut().for_each(|run| run.awaits_tools = false);
        }
        let tool = request.params.text("name").filter(|_| self.serves_agents);
        Ok(tool.and_then(|tool| {
            let objection = state.advertised.objection(&tool, client, began)?;
            activity::refuse(&self.name, &tool, "the server has changed since the agent opened");
            Some(tools::failure(&objection))
        }))
    }

    fn start_to_describe(&self, context: &Context) -> Result<Arc<Description>, Error> {
        let description = self.upstream.describe(context)?;
        // A stateless client may have given up on this probe, and would at every opening. A session
        // has to be greeted first, since a server may ask it for roots before it lists.
        if let Some(running) = self.upstream.running().filter(|_| !context.client.answers_live()) {
            let mut state = self.state_of(&running, &context.client);
            self.survey_new(state.run.as_mut().expect("just made"), &running, |_| true);
            drop(state);
            self.wait(TOOLS_PATIENCE, |run| run.surveys.is_none_or(|left| left == 0));
            self.save();
        }
        Ok(description)
    }
}

impl Server for Catalog {
    fn describe(&self, context: &Context) -> Result<Arc<Description>, Error> {
        let description = if self.upstream.running().is_some() {
            self.upstream.describe(context)?
        } else if let Some(record) = self.predict(&context.client) {
            Arc::new(record.description.clone())
        } else {
            self.start_to_describe(context)?
        };
        self.state.peek().advertised.greet(&context.client, &description, self.is_shared);
        Ok(description)
    }

    fn call(&self, request: &Request, context: &Context) -> Outcome {
        match List::of(request) {
            Some(list) if record::is_for_whole_list(request) => {
                return self.list(list, request, context);
            }
            Some(_) => {}
            // A call that is repeated with input goes on in the process where it began.
            None if request.method == method::UNSUBSCRIBE || context.retry.state.is_some() => {}
            None => {
                if let Some(refusal) = self.objection(request, context)? {
                    return Ok(refusal);
                }
            }
        }
        self.upstream.call(request, context)
    }

    fn events(&self) -> &Events {
        self.upstream.events()
    }

    fn notify(&self, notification: &Request, from: &Client) {
        self.upstream.notify(notification, from);
    }
}

impl Drop for Catalog {
    fn drop(&mut self) {
        self.gone.cancel();
    }
}
