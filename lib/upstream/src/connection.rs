//! A greeted server: puts requests into its era's form, and its answers into the seam's.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Once};
use std::thread;
use std::time::{Duration, Instant};

use mcp::mirror::Mirrors;
use mcp::sync::Lock;
use mcp::{
    Context, Error, InputRequired, Level, Logs, Object, Outcome, Request, Retry, encode, meta,
    method, tools,
};

use crate::backoff::Backoff;
use crate::call::{Call, Stateless, too_late};
use crate::channel::Channel;
use crate::greeting::{Greeting, stateless_meta};
use crate::link::{Failure, Kind};
use crate::{request_state, tasks};

/// For the requests that we make beside a client's own.
const OWN_REQUEST_DEADLINE: Duration = Duration::from_secs(10);
const ACKNOWLEDGEMENT_PATIENCE: Duration = Duration::from_secs(2);
const MAX_RELISTED_PAGES: usize = 100;
/// Each listen request names every resource, so past this many, changes are gathered into one.
const MAX_URIS_CHANGED_AT_ONCE: usize = 100;
/// How long a first call waits for the server to ask for roots, and again for the client's answer.
const ROOTS_PATIENCE: Duration = Duration::from_secs(3);
/// Nothing tells when a server has taken in its roots. The official filesystem server checks them on
/// disk first, and meanwhile answers pings, and calls with its old folders.
const TIME_TO_APPLY_ROOTS: Duration = Duration::from_millis(100);

/// Dropping it closes it.
pub struct Connection {
    /// Each has a higher one than those before it.
    pub number: u64,
    /// Counted by `InUse`.
    pub users: AtomicUsize,
    pub channel: Arc<Channel>,
    pub greeting: Arc<Greeting>,
    /// Only a stateless server over HTTP has them.
    mirrors: Option<Mirrors>,
    /// What a handshake-era server was last asked for.
    log_level: Mutex<Option<Level>>,
    listening: Mutex<Listening>,
    first_call: Once,
}

/// A stateless server's listen request.
#[derive(Default)]
struct Listening {
    /// With the time at which it was made.
    call: Option<(Call, Instant)>,
    is_due: bool,
    backoff: Backoff,
}

impl Connection {
    pub fn new(channel: Arc<Channel>, greeting: Greeting) -> Connection {
        static MADE: AtomicU64 = AtomicU64::new(0);
        let has_streams = channel.link().is_ok_and(|link| link.has_streams());
        Connection {
            number: MADE.fetch_add(1, Relaxed),
            users: AtomicUsize::new(0),
            mirrors: (greeting.revision.is_stateless() && has_streams).then(Mirrors::default),
            channel,
            greeting: Arc::new(greeting),
            log_level: Mutex::default(),
            listening: Mutex::default(),
            first_call: Once::new(),
        }
    }

    fn is_stateless(&self) -> bool {
        self.greeting.revision.is_stateless()
    }

    pub fn is_stateless_remote(&self) -> bool {
        self.mirrors.is_some()
    }

    /// Does what must precede a client's request, and returns its call, not yet sent.
    pub fn prepare(&self, request: &Request, context: &Context) -> Result<Call, Failure> {
        // Such a server issues no state, and ours would have led to a parked call.
        if !self.is_stateless() && context.retry.state.is_some() {
            return Err(Failure { kind: Kind::Unfit, error: Error::stale_state() });
        }
        if !self.is_stateless() && !self.channel.options.shared {
            if let Logs::From(level) = context.logs {
                self.set_log_level(level);
            }
            if request.may_need_input() {
                self.first_call.call_once(|| self.await_roots());
            }
        }
        Call::new(&self.channel, request, context)
    }

    /// Sends the call if that is still to do, and waits as [`Call::wait`] does.
    pub fn run(
        &self,
        call: &mut Call,
        request: &Request,
        context: &Context,
    ) -> Option<Result<Outcome, Failure>> {
        if !call.is_sent {
            if call.must_ask_first(context) {
                return None;
            }
            if let Err(error) = self.send(call, request, context) {
                return Some(Ok(Err(error)));
            }
        }
        let ended = call.wait(request, context)?;
        Some(ended.and_then(|outcome| self.interpret(request, context, outcome)))
    }

    /// Passes on the answers of a stateless client that is back.
    pub fn resume(&self, call: &mut Call, context: &Context) {
        call.resume(context);
        // Only a request for roots is put before the call is sent.
        if !call.is_sent {
            thread::sleep(TIME_TO_APPLY_ROOTS);
        }
    }

    /// A server that starts with a call would get that call before the roots that it asks for as it
    /// starts, and would work in the wrong folder.
    fn await_roots(&self) {
        let client = &self.channel.client;
        if !client.capabilities.has("roots") {
            return;
        }
        // By its answer to this, the server has read `initialized`, and asked if it is going to.
        if self.channel.first_roots().is_none()
            && let Ok(ping) =
                Call::ours(&self.channel, &Request::new(method::PING, Object::new()), None)
        {
            ping.poll(Instant::now() + ROOTS_PATIENCE);
        }
        if let Some(settled) = self.channel.first_roots().filter(|_| client.answers_live()) {
            let _ = settled.sleep(ROOTS_PATIENCE);
            let since = settled.cancelled_at().map_or(Duration::MAX, |time| time.elapsed());
            thread::sleep(TIME_TO_APPLY_ROOTS.saturating_sub(since));
        }
    }

    fn send(&self, call: &mut Call, request: &Request, context: &Context) -> Result<(), Error> {
        let era = if self.is_stateless() { Some(self.stateless(request, context)?) } else { None };
        let passes_tasks = self.greeting.passes_tasks(&context.client);
        if !passes_tasks && tasks::is_subject_of(request) {
            return Err(Error::method_not_found(&request.method));
        }
        if !passes_tasks && tasks::is_started_by(request) {
            // It runs as a plain call, as on any server that offers no tasks.
            let mut plain = request.clone();
            plain.params.remove("task");
            call.send(&plain, context, era);
        } else {
            call.send(request, context, era);
        }
        Ok(())
    }

    fn stateless(&self, request: &Request, context: &Context) -> Result<Stateless, Error> {
        let mut meta = stateless_meta(&self.channel.options, &context.client);
        // A shared child's logs name no call and go to our log, so they must be asked for.
        let reaches_client = !self.channel.options.shared || self.is_stateless_remote();
        match context.logs {
            Logs::From(level) => meta.set(meta::LOG_LEVEL, &level),
            Logs::ServersChoice if reaches_client => meta.set(meta::LOG_LEVEL, &Level::Debug),
            Logs::ServersChoice | Logs::Off => {}
        }
        let mut retry = Object::new();
        let state = context.retry.state.as_deref().map(request_state::for_server).transpose()?;
        Retry { answers: context.retry.answers.clone(), state: state.map(str::to_owned) }
            .add_to(&mut retry);
        let headers = self.mirrors.as_ref().map(|it| it.headers(request)).unwrap_or_default();
        Ok(Stateless { meta, headers, retry })
    }

    fn interpret(
        &self,
        request: &Request,
        context: &Context,
        outcome: Outcome,
    ) -> Result<Outcome, Failure> {
        let mut outcome = match outcome {
            _ if !self.is_stateless() => outcome,
            Ok(result) => self.plain_result(request, result),
            Err(error) => Err(self.plain_error(request, error)?),
        };
        if let Ok(page) = &mut outcome
            && request.method == method::LIST_TOOLS
            && !self.greeting.passes_tasks(&context.client)
        {
            tasks::hide_tools(page);
        }
        Ok(outcome)
    }

    fn plain_error(&self, request: &Request, error: Error) -> Result<Error, Failure> {
        // A process has no headers and keeps its revision, so its errors are the call's own.
        let is_remote = self.is_stateless_remote();
        match (error.code, &*request.method) {
            (Error::HEADER_MISMATCH, method::CALL_TOOL) if is_remote => {
                self.relist_tools();
                Err(Failure { kind: Kind::NotRun, error })
            }
            (Error::UNSUPPORTED_VERSION, _) if is_remote => {
                self.channel.retire();
                let error = Error::unavailable("the server has changed its revision");
                Err(Failure { kind: Kind::Unknown, error })
            }
            (Error::INVALID_PARAMS, method::READ_RESOURCE) => {
                Ok(Error { code: Error::RESOURCE_NOT_FOUND, ..error })
            }
            _ => Ok(error),
        }
    }

    fn plain_result(&self, request: &Request, mut result: Object) -> Outcome {
        if result.is("resultType", "input_required") {
            let input = serde_json::from_str(mcp::raw(&result).get());
            let InputRequired { questions, state } = input
                .map_err(|_| Error::unavailable("the server's request for input is malformed"))?;
            let state = state.map(request_state::for_client);
            return Err(InputRequired { questions, state }.into());
        }
        if result.is("resultType", "complete") {
            result.remove("resultType");
        }
        result.edit(meta::META, |meta| drop(meta.remove(meta::SERVER_INFO)));
        let mirrors = self.mirrors.as_ref().filter(|_| request.method == method::LIST_TOOLS);
        let mut hidden = BTreeSet::new();
        for (name, rule) in mirrors.map(|mirrors| mirrors.learn(&result)).unwrap_or_default() {
            let line = format_args!("the tool `{name}` is hidden: {rule}");
            mcp::log::line(&self.channel.options.name, line);
            hidden.insert(name);
        }
        if !hidden.is_empty() {
            tools::retain(&mut result, |tool| {
                tools::name_of(tool).is_none_or(|name| !hidden.contains(&name))
            });
        }
        Ok(result)
    }

    /// Learns which arguments the tools want in headers.
    fn relist_tools(&self) {
        let mut request = Request::new(method::LIST_TOOLS, Object::new());
        for _ in 0..MAX_RELISTED_PAGES {
            let page =
                self.own_request(&request).and_then(|page| self.plain_result(&request, page));
            let Some(cursor) = page.ok().and_then(|page| page.get::<String>("nextCursor")) else {
                return;
            };
            request.params.set("cursor", &cursor);
        }
    }

    /// For a server that is not shared.
    pub fn set_log_level(&self, level: Level) {
        let offers_logs = self.greeting.description.capabilities.get("logging").is_some();
        let mut known = self.log_level.locked();
        if !self.is_stateless() && offers_logs && known.replace(level) != Some(level) {
            let params = Object::new().with("level", &level);
            // Logs are an extra; calls go ahead without them.
            let _ = self.own_request(&Request::new(method::SET_LOG_LEVEL, params));
        }
    }

    /// Never waits. A stateless server has no use for news of roots.
    pub fn notify(&self, notification: &Request) {
        let is_removed = self.is_stateless() && notification.method == method::ROOTS_CHANGED;
        if !is_removed && let Ok(link) = self.channel.link() {
            link.post(encode::notification(notification));
        }
    }

    /// Subscribes or unsubscribes. `all` is the whole set once that is done.
    pub fn change_subscription(&self, method: &str, uri: &str, all: &BTreeSet<String>) -> Outcome {
        if !self.is_stateless() {
            return self.own_request(&Request::new(method, Object::new().with("uri", uri)));
        }
        if !self.greeting.description.offers("resources", "subscribe") {
            return Err(Error::method_not_found(method));
        }
        if all.len() <= MAX_URIS_CHANGED_AT_ONCE {
            self.listen(all);
        } else {
            self.listening.locked().is_due = true;
        }
        Ok(Object::new())
    }

    /// Asks for all the announcements that our clients expect.
    pub fn subscribe_to(&self, uris: &BTreeSet<String>) {
        if self.is_stateless() {
            return self.listen(uris);
        }
        for uri in uris {
            // A resource may be gone since it was subscribed to, and nobody is waiting to hear so.
            let _ = self.change_subscription(method::SUBSCRIBE, uri, uris);
        }
    }

    /// Whether the listen request is out of date, or has ended and is worth making again. Says so once.
    pub fn must_listen_again(&self) -> bool {
        let (mut listening, now) = (self.listening.locked(), Instant::now());
        if let Some((call, began)) = &listening.call
            && let (Some(ended), began) = (call.poll(now), *began)
        {
            let is_refusal = matches!(ended, Ok(Err(error)) if error.code != Error::CANCELLED);
            listening.backoff.note_failure(began, now);
            (listening.call, listening.is_due) = (None, !is_refusal);
        }
        listening.backoff.pause(now).is_zero() && std::mem::take(&mut listening.is_due)
    }

    fn listen(&self, uris: &BTreeSet<String>) {
        let mut filter = Object::new();
        for list in &method::LISTS {
            if self.greeting.description.offers(list.capability, "listChanged") {
                filter.set(list.listen_filter, &true);
            }
        }
        if !uris.is_empty() {
            filter.set("resourceSubscriptions", uris);
        }
        let request = Request::new(method::LISTEN, Object::new().with("notifications", &filter));
        let is_wanted = self.channel.options.listen && !filter.is_empty();
        let call = if is_wanted { self.start_own(&request).ok() } else { None };
        // The old request is cancelled only once the new one stands, so that no event is missed.
        if let Some(call) = &call {
            call.await_acknowledgement(Instant::now() + ACKNOWLEDGEMENT_PATIENCE);
        }
        let mut listening = self.listening.locked();
        (listening.call, listening.is_due) = (call.map(|call| (call, Instant::now())), false);
    }

    fn start_own(&self, request: &Request) -> Result<Call, Error> {
        let context = Context::new(self.channel.client.clone());
        let mut call = Call::new(&self.channel, request, &context).map_err(|it| it.error)?;
        self.send(&mut call, request, &context)?;
        Ok(call)
    }

    fn own_request(&self, request: &Request) -> Outcome {
        let ended = self.start_own(request)?.poll(Instant::now() + OWN_REQUEST_DEADLINE);
        ended.ok_or_else(|| too_late(&request.method))?.map_err(|failure| failure.error)?
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.listening.locked().call.take();
        self.channel.close(Error::unavailable("the connection was closed"));
    }
}
