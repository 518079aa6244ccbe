//! Turns what one server does for one agent into events.

use std::borrow::Cow;
use std::path::Path;
use std::sync::{Arc, Mutex, Once};
use std::time::{Duration, Instant};

use mcp::sync::Lock;

use crate::running::Registration;
use crate::writer::record;
use crate::{Event, Kind, Outcome, Process, ServerId, Time};

const MAX_NAME_CHARS: usize = 128;
const MAX_CAUSE_CHARS: usize = 1000;
const MAX_LAST_LINES_BYTES: usize = 4000;
/// A server chooses how much it writes, so each has a share of the history.
const STDERR_BYTES_A_MINUTE: usize = 1_000_000;
const HOST_REFUSALS_A_MINUTE: usize = 100;
/// About what a line takes besides its text.
const LINE_OVERHEAD_BYTES: usize = 150;

pub fn clipped(text: &str, most_chars: usize) -> Cow<'_, str> {
    match text.char_indices().nth(most_chars) {
        Some((end, _)) => format!("{}…", &text[..end]).into(),
        None => text.into(),
    }
}

fn name(text: &str) -> Cow<'_, str> {
    clipped(text, MAX_NAME_CHARS)
}

fn ms(took: Duration) -> Option<f64> {
    Some(took.as_micros() as f64 / 1e3)
}

#[derive(Clone)]
pub struct Source {
    pub server: ServerId,
    /// That of `--agent` or `?agent=`. It comes before the name that a client gives.
    pub agent: Option<String>,
    pub project: Option<String>,
    host_refusals: Arc<Allowance>,
}

/// A call that has ended.
pub struct Call<'a> {
    /// What the client calls itself.
    pub client: Option<&'a str>,
    pub tool: Option<&'a str>,
    /// For any other call: its method, with a prompt's name.
    pub request: Option<&'a str>,
    pub began: Instant,
    pub outcome: Outcome,
    /// Of a failure, in our own words: a server's may repeat the arguments.
    pub cause: Option<&'a str>,
}

impl Source {
    pub fn new(server: ServerId, agent: Option<&str>, project: Option<&Path>) -> Source {
        let project = project.map(|root| root.display().to_string());
        Source { server, agent: agent.map(str::to_owned), project, host_refusals: Arc::default() }
    }

    /// Returns the time that it has in the history.
    pub fn call(&self, call: Call) -> Time {
        let kind = if call.outcome == Outcome::Refused { Kind::Refused } else { Kind::Call };
        let event = Event {
            tool: call.tool.map(name),
            request: call.request.map(name),
            outcome: Some(call.outcome),
            cause: call.cause.map(|cause| clipped(cause, MAX_CAUSE_CHARS)),
            ..self.event_since(call.began, kind, call.client)
        };
        record(&event);
        event.time
    }

    /// A start that no call was waiting for has failed.
    pub fn failed_start(&self, client: Option<&str>, began: Instant, cause: &str) -> Time {
        let cause = Some(clipped(cause, MAX_CAUSE_CHARS));
        let event = Event { cause, ..self.event_since(began, Kind::Start, client) };
        record(&event);
        event.time
    }

    /// The sandbox has kept the server from `host`, which includes the port.
    pub fn refused_host(&self, host: &str, cause: &str) {
        if self.host_refusals.spend(1) < HOST_REFUSALS_A_MINUTE {
            let cause = Some(clipped(cause, MAX_CAUSE_CHARS));
            record(&Event { host: Some(name(host)), cause, ..self.event(Kind::Refused, None) });
        }
    }

    /// A child has been spawned, or without a `pid` a remote server is being connected to.
    /// `client` is what it is shown under, and `version` is the locked one.
    pub fn run(&self, pid: Option<u32>, client: Option<&str>, version: Option<&str>) -> Run {
        let since = Time::now();
        let registration = pid.and_then(|pid| {
            let process = Process {
                server: self.server.clone(),
                agent: self.agent.as_deref().map(|agent| name(agent).into()),
                client: client.map(|client| name(client).into()),
                project: self.project.clone(),
                pid,
                since,
                memory_bytes: None,
            };
            Registration::new(&process).ok()
        });
        Run {
            source: self.clone(),
            pid,
            since,
            locked_version: version.map(str::to_owned),
            start: Once::new(),
            stderr: Allowance::default(),
            registration: Mutex::new(registration),
        }
    }

    /// `ms` is read after `time`, so that the two span all that has happened since `began`.
    fn event_since<'a>(&'a self, began: Instant, kind: Kind, client: Option<&'a str>) -> Event<'a> {
        let event = self.event(kind, client);
        Event { ms: ms(began.elapsed()), ..event }
    }

    fn event<'a>(&'a self, kind: Kind, client: Option<&'a str>) -> Event<'a> {
        Event {
            time: Time::now(),
            kind,
            server: self.server.name.as_str().into(),
            agent: self.agent.as_deref().or(client).map(name),
            project: self.project.as_deref().map(Cow::from),
            defined_in: self.server.defined_in.as_deref().map(Cow::from),
            overrides: self.server.overrides.as_deref().map(Cow::from),
            ..Event::default()
        }
    }
}

/// One start of a server. A child shows as running until it has exited, or this is dropped.
pub struct Run {
    source: Source,
    pid: Option<u32>,
    since: Time,
    locked_version: Option<String>,
    /// The start is logged once the server has said its version, or has ended without.
    start: Once,
    stderr: Allowance,
    registration: Mutex<Option<Registration>>,
}

impl Run {
    pub fn greeted(&self, version: Option<&str>) {
        self.log_start(version, self.pid.and(ms(self.since.age())));
    }

    pub fn stderr(&self, line: &str) {
        let cost = line.len() + LINE_OVERHEAD_BYTES;
        let text = match self.stderr.spend(cost) {
            spent if spent > STDERR_BYTES_A_MINUTE => return,
            spent if spent + cost > STDERR_BYTES_A_MINUTE => {
                "(the rest of this minute's lines are left out)"
            }
            _ => line,
        };
        record(&Event { text: Some(text.into()), ..self.event(Kind::Stderr) });
    }

    /// It does not wait for the child's last output, as its exit does.
    pub fn no_longer_runs(&self) {
        self.registration.locked().take();
    }

    /// It was told to stop, and has.
    pub fn stopped(&self, status: &str) {
        self.log_start(None, None);
        record(&Event { status: Some(status.into()), ..self.event(Kind::Exit) });
    }

    pub fn died(&self, status: &str, last_lines: &[String]) {
        self.log_start(None, None);
        let mut bytes = 0;
        let fitting = last_lines.iter().rev().take_while(|line| {
            let has_room = bytes < MAX_LAST_LINES_BYTES;
            bytes += line.len();
            has_room
        });
        record(&Event {
            status: Some(status.into()),
            cause: Some(format!("the server has stopped ({status})").into()),
            stderr: last_lines[last_lines.len() - fitting.count()..].to_vec(),
            ..self.event(Kind::Exit)
        });
    }

    fn log_start(&self, version: Option<&str>, ms: Option<f64>) {
        self.start.call_once(|| {
            let version = self.locked_version.as_deref().or(version).map(name);
            record(&Event { time: self.since, version, ms, ..self.event(Kind::Start) });
        });
    }

    fn event(&self, kind: Kind) -> Event<'_> {
        Event { pid: self.pid, ..self.source.event(kind, None) }
    }
}

/// When the present minute began, and how much has been spent in it.
#[derive(Default)]
struct Allowance(Mutex<Option<(Instant, usize)>>);

impl Allowance {
    /// Returns what had been spent before.
    fn spend(&self, cost: usize) -> usize {
        let mut minute = self.0.locked();
        minute.take_if(|(start, _)| start.elapsed() >= Duration::from_secs(60));
        let (_, spent) = minute.get_or_insert_with(|| (Instant::now(), 0));
        std::mem::replace(spent, spent.saturating_add(cost))
    }
}
