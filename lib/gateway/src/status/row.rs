//! One server on the status page: the history's figures, and what only this gateway knows.

use activity::{Event, Kind, Usage};
use serde::Serialize;

use super::server::{Connection, ServerStatus};
use super::tools::{self, Tool};
use crate::history;

#[derive(Serialize)]
pub struct Row {
    pub name: String,
    /// The agent whose overrides make this a server of its own.
    pub agent: Option<String>,
    /// The project whose own server this is.
    pub project: Option<String>,
    pub needs_token: bool,
    pub state: State,
    /// Why it is failed or misconfigured, or how one of its processes has just died.
    pub fault: Option<String>,
    /// What is wrong with an edit, while the definition before it is in use.
    pub faulty_edit: Option<String>,
    /// The config's `type`.
    pub kind: Option<&'static str>,
    pub revision: Option<&'static str>,
    /// The locked one.
    pub version: Option<String>,
    pub sandbox: bool,
    /// This gateway's, with an open stream or a running call.
    pub clients: usize,
    pub processes: Vec<Process>,
    pub calls: u64,
    pub errors: u64,
    pub running_calls: u64,
    pub latency: Latency,
    pub last_error: Option<LastError>,
    /// The latest first.
    pub client_names: Vec<String>,
    /// `None` until the tools have been listed.
    pub tool_count: Option<usize>,
    pub tools: Vec<Tool>,
    #[serde(skip)]
    pub usage: Usage,
}

/// A running child of any agent's, or a connection from this gateway to a remote server.
#[derive(Serialize)]
pub struct Process {
    pid: Option<u32>,
    agent: Option<String>,
    client: Option<String>,
    shared: bool,
    project: Option<String>,
    memory_bytes: Option<u64>,
    running_seconds: Option<u64>,
}

/// Of the last hundred calls.
#[derive(Serialize)]
pub struct Latency {
    median_ms: Option<f64>,
    p95_ms: Option<f64>,
}

#[derive(Serialize)]
pub struct LastError {
    /// Such as `tools/call echo`.
    request: String,
    /// In the server's own words if this gateway has heard them, which may repeat the arguments.
    message: String,
    seconds_ago: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(into = "&str")]
pub enum State {
    NeverStarted,
    /// It has run, and starts again with the next call.
    Idle,
    Starting,
    Running,
    /// It is tried again with the next call.
    Failed,
    Misconfigured,
}

impl State {
    pub const ALL: [State; 6] = {
        use State::*;
        [NeverStarted, Idle, Starting, Running, Failed, Misconfigured]
    };

    /// The state, and what is wrong in it.
    fn of(server: &ServerStatus, usage: &Usage, is_running: bool) -> (State, Option<String>) {
        let edited = server.calls.iter().map(|calls| calls.edited()).max().unwrap_or_default();
        let is_starting = server.connections.iter().any(|it| it.status.starting);
        match (server.lookup.fault(), usage.outage().filter(|outage| outage.time > edited)) {
            (Some(fault), _) => (State::Misconfigured, Some(fault.to_owned())),
            _ if !server.lookup.is_private() => (State::Running, None),
            _ if is_starting && !is_running => (State::Starting, None),
            (_, Some(outage)) => {
                let others_run = is_running && outage.kind == Kind::Exit;
                (if others_run { State::Running } else { State::Failed }, message(server, outage))
            }
            _ if is_running => (State::Running, None),
            _ if usage.last_alive > edited => (State::Idle, None),
            _ => (State::NeverStarted, None),
        }
    }
}

impl From<State> for &str {
    fn from(state: State) -> Self {
        ["never_started", "idle", "starting", "running", "failed", "misconfigured"][state as usize]
    }
}

impl Row {
    /// `children` are this server's, of all agents.
    pub fn new(
        server: &ServerStatus,
        usage: Usage,
        children: Vec<&activity::Process>,
        needs_token: bool,
    ) -> Row {
        let definition = server.lookup.definition.as_deref().ok();
        let processes = processes(&children, &server.connections);
        let (state, fault) = State::of(server, &usage, !processes.is_empty());
        let (tool_count, tools) = tools::of(server, &usage);
        let revision = server.connections.iter().rev().find_map(|it| it.status.revision);
        let (name, agent) = (&server.id.name, server.id.overrides.as_deref());
        Row {
            name: server.id.name.clone(),
            agent: server.id.overrides.clone(),
            project: server.id.defined_in.clone(),
            needs_token,
            state,
            fault,
            faulty_edit: server.lookup.faulty_edit.clone(),
            kind: definition.map(|it| it.server.connection.kind()),
            revision: revision.map(mcp::Revision::name),
            version: history::locked_version(&server.config, name, agent),
            sandbox: server.config.is_sandboxed(name, agent),
            clients: server.clients.len(),
            processes,
            calls: usage.calls.recent(),
            errors: usage.failures.recent(),
            running_calls: server.calls.iter().map(|calls| calls.running()).sum(),
            latency: Latency { median_ms: usage.percentile(50), p95_ms: usage.percentile(95) },
            last_error: usage.last_failure.as_ref().map(|failure| last_error(server, failure)),
            client_names: usage.agents.clone().into(),
            tool_count,
            tools,
            usage,
        }
    }
}

fn message(server: &ServerStatus, failure: &Event) -> Option<String> {
    let heard = server.calls.iter().find_map(|calls| calls.message_at(failure.time));
    heard.or_else(|| failure.explanation())
}

fn last_error(server: &ServerStatus, failure: &Event) -> LastError {
    let request = match (&failure.tool, failure.subject(), failure.kind) {
        (Some(tool), ..) => format!("tools/call {tool}"),
        (_, Some(subject), _) => subject.to_owned(),
        (.., Kind::Refused) => "sandbox".to_owned(),
        (.., Kind::Exit) => "exit".to_owned(),
        _ => "start".to_owned(),
    };
    let message = message(server, failure).unwrap_or_default();
    LastError { request, message, seconds_ago: failure.time.age().as_secs() }
}

fn processes(children: &[&activity::Process], connections: &[Connection]) -> Vec<Process> {
    let own = |pid| connections.iter().find(|it| it.details.process_id == Some(pid));
    let listed = children.iter().map(|child| Process {
        pid: Some(child.pid),
        agent: child.agent.clone(),
        client: child.client.clone(),
        shared: own(child.pid).is_some_and(|connection| connection.is_shared),
        project: child.project.clone(),
        memory_bytes: child.memory_bytes,
        running_seconds: Some(child.since.age().as_secs()),
    });
    // Remote ones, and children for which the disk had no room.
    let is_unlisted = |connection: &&Connection| {
        let Connection { status, details, .. } = connection;
        status.running && children.iter().all(|child| Some(child.pid) != details.process_id)
    };
    let unlisted = connections.iter().filter(is_unlisted).map(|connection| Process {
        pid: connection.details.process_id,
        agent: connection.agent.clone().or(connection.details.client.clone()),
        client: connection.client.clone().or(connection.details.client.clone()),
        shared: connection.is_shared,
        project: connection.project.as_ref().map(|root| root.display().to_string()),
        memory_bytes: None,
        running_seconds: None,
    });
    listed.chain(unlisted).collect()
}
