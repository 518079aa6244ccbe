//! Writes each call into the history, and each failure on stderr too.
//!
//! A call is a `tools/call`, `prompts/get` or `resources/read`, or any other request of a client's
//! that fails.

pub mod outcome;

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use activity::{Call, Outcome, Refusal, Source, clipped};
use config::{Config, Mask};
use mcp::{
    Client, Context, Description, Error, Events, Object, OpenStream, Request, Server, method,
};

use crate::history;
use crate::launch::Requester;
use crate::status::live::LiveCalls;

const MAX_NAME_CHARS: usize = 128;
const MAX_CAUSE_CHARS: usize = 2000;

static VERBOSE: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// Whether the call that this thread serves has been logged, as a hub's is by its member.
    static IS_LOGGED: Cell<bool> = const { Cell::new(false) };
}

/// Has this process print every request, and not only those that fail.
pub fn log_every_call(verbose: bool) {
    VERBOSE.store(verbose, Relaxed);
}

pub struct Log {
    pub server: Arc<dyn Server>,
    pub requester: Requester,
    pub config: Option<Arc<Config>>,
    /// Asked only when there are words to mask.
    pub mask: Box<dyn Fn() -> Mask + Send + Sync>,
    pub calls: Arc<LiveCalls>,
    /// A look at one server reports its failures itself.
    pub prints: bool,
}

/// A request that has been answered.
struct Ended<'a> {
    request: &'a Request,
    reply: &'a mcp::Outcome,
    client: &'a Client,
    began: Instant,
}

impl Log {
    fn record(&self, ended: Ended) {
        let Ended { request, reply, .. } = ended;
        let (acts, refusal) = (request.subject_key().is_some(), Refusal::take());
        if acts && IS_LOGGED.replace(true) {
            return;
        }
        // Clients try every list, whatever the server offers.
        if !acts && matches!(reply, Err(error) if error.code == Error::METHOD_NOT_FOUND) {
            return self.print_if_verbose(&ended, "not offered");
        }
        match outcome::of(reply) {
            None => self.print_if_verbose(&ended, "waits for input"),
            Some(outcome) if outcome.is_failure() => self.record_failure(&ended, outcome, refusal),
            Some(outcome) => {
                if acts && !self.requester.is_for_gateway {
                    self.write(&self.requester.source, &ended, request.subject(), outcome, None);
                }
                self.print_if_verbose(&ended, outcome.name());
            }
        }
    }

    fn record_failure(&self, ended: &Ended, outcome: Outcome, refusal: Option<Refusal>) {
        let (mask, mut source) = ((self.mask)(), self.requester.source.clone());
        let (subject, outcome, cause) = match refusal {
            Some(Refusal { server, tool, cause }) => {
                // A hub refuses on behalf of a member.
                if server != source.server.name {
                    let agent = self.requester.source.agent.as_deref();
                    source.server = history::server_id(self.config.as_deref(), &server, agent);
                }
                (Some(tool), Outcome::Refused, cause)
            }
            None => (ended.request.subject(), outcome, outcome::cause(ended.reply)),
        };
        let subject = subject.map(|subject| mask.hide(&subject));
        let cause = mask.hide(&cause);
        self.print(ended, &mask, &format!("failed: {}", clipped(&cause, MAX_CAUSE_CHARS)));
        // The gateway has logged whatever it has answered.
        if !self.requester.is_for_gateway || !outcome::is_answer(ended.reply) {
            let time = self.write(&source, ended, subject, outcome, Some(&cause));
            self.calls.note_failure(time, &mask.hide(&outcome::message(ended.reply)));
        }
    }

    fn write(
        &self,
        source: &Source,
        ended: &Ended,
        subject: Option<String>,
        outcome: Outcome,
        cause: Option<&str>,
    ) -> activity::Time {
        let (tool, request) = match ended.request.method == method::CALL_TOOL {
            true => (subject, None),
            false => (None, Some(title(ended.request, subject))),
        };
        source.call(Call {
            client: self.client_name(ended.client).as_deref(),
            tool: tool.as_deref(),
            request: request.as_deref(),
            began: ended.began,
            outcome,
            cause,
        })
    }

    /// A request of our own, such as the hub's listing, is no call. But it may be all that shows
    /// why a server's tools are missing.
    fn record_own(&self, Ended { reply, client, began, .. }: Ended) {
        if outcome::of(reply) == Some(Outcome::Unavailable) && !self.requester.is_for_gateway {
            let (mask, client) = ((self.mask)(), self.client_name(client));
            let cause = mask.hide(&outcome::cause(reply));
            let time = self.requester.source.failed_start(client.as_deref(), began, &cause);
            self.calls.note_failure(time, &mask.hide(&outcome::message(reply)));
        }
    }

    fn client_name(&self, client: &Client) -> Option<String> {
        let own = client.info.as_deref().and_then(mcp::tools::name_of);
        own.or_else(|| self.requester.client.clone())
    }

    fn print_if_verbose(&self, ended: &Ended, end: &str) {
        if VERBOSE.load(Relaxed) {
            self.print(ended, &(self.mask)(), end);
        }
    }

    fn print(&self, Ended { request, began, .. }: &Ended, mask: &Mask, end: &str) {
        if self.prints {
            let title = mask.hide(&title(request, request.subject()));
            let (title, ms) =
                (clipped(&title, MAX_NAME_CHARS), began.elapsed().as_secs_f64() * 1e3);
            let name = &self.requester.source.server.name;
            mcp::log::line(name, format_args!("{title} ({ms:.1} ms): {end}"));
        }
    }
}

/// The method, with the tool or prompt. A resource's URI is an argument, and is left out.
fn title(request: &Request, subject: Option<String>) -> String {
    match subject.filter(|_| request.subject_key() == Some("name")) {
        Some(name) => format!("{} {name}", request.method),
        None => request.method.clone(),
    }
}

impl Server for Log {
    fn describe(&self, context: &Context) -> Result<Arc<Description>, Error> {
        let (began, client) = (Instant::now(), &*context.client);
        self.server.describe(context).inspect_err(|error| {
            let (request, reply) = (&Request::new("connect", Object::new()), &Err(error.clone()));
            let ended = Ended { request, reply, client, began };
            // A stateless client that fails here tries `initialize` or its call next, which counts.
            let is_clients = context.peer.is_some() && client.answers_live();
            if is_clients { self.record(ended) } else { self.record_own(ended) }
        })
    }

    fn call(&self, request: &Request, context: &Context) -> mcp::Outcome {
        let running = Running::begin(self, request, &context.client);
        let reply = self.server.call(request, context);
        match context.peer.is_some() || request.subject_key().is_some() {
            true => self.record(running.ended(&reply)),
            false => self.record_own(running.ended(&reply)),
        }
        reply
    }

    fn events(&self) -> &Events {
        self.server.events()
    }

    fn notify(&self, notification: &Request, from: &Client) {
        self.server.notify(notification, from);
    }

    fn open_stream(&self) -> Option<OpenStream> {
        self.server.open_stream()
    }
}

/// A guard, so that a call that panics is logged too.
struct Running<'a> {
    log: &'a Log,
    request: &'a Request,
    client: &'a Client,
    began: Instant,
}

impl<'a> Running<'a> {
    fn begin(log: &'a Log, request: &'a Request, client: &'a Client) -> Running<'a> {
        if request.subject_key().is_some() {
            IS_LOGGED.set(false);
        }
        log.calls.begin();
        Running { log, request, client, began: Instant::now() }
    }

    fn ended(&self, reply: &'a mcp::Outcome) -> Ended<'a> {
        Ended { request: self.request, reply, client: self.client, began: self.began }
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.log.calls.end();
        if std::thread::panicking() {
            self.log.record(self.ended(&Err(Error::internal("the server panicked"))));
        }
    }
}
