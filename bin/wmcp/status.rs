//! `wmcp status`.

use std::sync::Arc;

use activity::{Event, KEPT_DAYS, Process, Summary, Time, Usage};
use cli::Args;
use config::{Config, text};
use dialoguer::console::style;
use manage::doctor::{DirectEntries, direct_entries};
use serde_json::{Value, json};

use crate::{target, terminal};

const HEADINGS: [&str; 6] = ["SERVER", "STATE", "VERSION", "SANDBOX", "CALLS", "FAILURES"];
const FIRST_NUMERIC_COLUMN: usize = 4;
/// Of the stderr before a failure. `wmcp log` has the rest.
const SHOWN_LINES: usize = 5;

struct Status {
    name: String,
    is_enabled: bool,
    /// What keeps it from being served here.
    fault: Option<String>,
    /// The locked one.
    version: Option<String>,
    is_sandboxed: bool,
    processes: Vec<Process>,
    usage: Usage,
    /// The agents that reach it without wmcp.
    direct_agents: Vec<String>,
}

pub fn run(args: &Args) -> cli::Result {
    let (config, mut names) = target::named_servers(args)?;
    let direct = direct_entries(&config).unwrap_or_else(|cause| {
        cli::note(format_args!("Cannot tell which agents bypass wmcp: {cause}"));
        Vec::new()
    });
    if names.is_empty() {
        names.extend(config.server_names().map(str::to_owned));
    }
    let (summary, running) = (Summary::read()?, activity::running());
    let status = |name| Status::of(name, &config, &summary, &running, &direct);
    let mut all: Vec<_> = names.into_iter().map(status).collect();
    activity::add_stderr(all.iter_mut().filter_map(|it| it.usage.last_failure.as_mut()))?;

    if args.has("json") {
        return cli::print(terminal::json(&Value::from_iter(all.iter().map(to_json)).to_string()));
    }
    if all.is_empty() {
        return cli::print("The config has no servers.\n".to_owned() + &unseen(&direct));
    }
    let rows = all.iter().map(|status| (cells(status), notes(status)));
    let table = terminal::table(HEADINGS, FIRST_NUMERIC_COLUMN, rows);
    cli::print(table + &unseen(&direct) + &unused(&all, &config, &summary))
}

impl Status {
    fn of(
        name: String,
        config: &Config,
        summary: &Summary,
        running: &[Process],
        direct: &[DirectEntries],
    ) -> Status {
        let id = gateway::history::server_id(Some(config), &name, None);
        let bypassing = direct.iter().filter(|it| it.servers.contains(&name));
        let is_enabled = config.is_enabled(&name, None);
        Status {
            is_enabled,
            fault: is_enabled
                .then(|| Some(config.resolve(&name, None).err()?.to_string()))
                .flatten(),
            version: gateway::history::locked_version(config, &name, None),
            is_sandboxed: config.is_sandboxed(&name, None),
            processes: running
                .iter()
                .filter(|it| it.server.has_definition_of(&id))
                .cloned()
                .collect(),
            usage: summary.usage(|other| other.has_definition_of(&id)),
            direct_agents: bypassing.map(|it| it.agent.clone()).collect(),
            name,
        }
    }
}

fn to_json(status: &Status) -> Value {
    let process = |Process { agent, project, pid, since, memory_bytes, .. }: &Process| {
        json!({
            "agent": agent, "project": project, "pid": pid,
            "memory_bytes": memory_bytes, "since": since,
        })
    };
    let failure = status.usage.last_failure.as_ref();
    json!({
        "name": status.name,
        "enabled": status.is_enabled,
        "fault": status.fault,
        "processes": Value::from_iter(status.processes.iter().map(process)),
        "version": status.version,
        "sandbox": status.is_sandboxed,
        "calls": status.usage.calls.recent(),
        "failures": status.usage.failures.recent(),
        "last_error": failure.and_then(Event::explanation),
        "last_error_time": failure.map(|failure| failure.time),
        "direct_agents": status.direct_agents,
    })
}

fn cells(status: &Status) -> [String; HEADINGS.len()] {
    let state = match (&status.processes[..], status.usage.outage()) {
        ([_, ..], _) => style("running").green(),
        _ if !status.is_enabled => style("disabled").dim(),
        _ if status.fault.is_some() => style("misconfigured").yellow(),
        (_, Some(_)) => style("failed").red().bold(),
        _ => style("idle").dim(),
    };
    [
        style(terminal::word(&status.name)).bold().to_string(),
        state.to_string(),
        terminal::word(status.version.as_deref().unwrap_or("-")),
        if status.is_sandboxed { "yes" } else { "no" }.to_owned(),
        status.usage.calls.recent().to_string(),
        status.usage.failures.recent().to_string(),
    ]
}

fn notes(status: &Status) -> Vec<String> {
    let process = |process: &Process| {
        let whose = whose(process.agent.as_deref(), process.project.as_deref());
        let memory = process.memory_bytes.map(|it| format!(", {}", terminal::size(it as usize)));
        let (pid, memory) = (process.pid, memory.unwrap_or_default());
        format!("process {pid}{whose}{memory}, started {}", ago(process.since))
    };
    let failure = |failure: &Event| {
        let subject = failure.subject().map(|it| format!("{it}: ")).unwrap_or_default();
        let whose = whose(failure.agent.as_deref(), failure.project.as_deref());
        let cause = failure.cause.as_deref().unwrap_or_default();
        let lines = &failure.stderr[failure.stderr.len().saturating_sub(SHOWN_LINES)..];
        let lines: String = lines.iter().map(|line| format!("\n| {line}")).collect();
        format!("last failure, {}{whose}:\n{subject}{cause}{lines}", ago(failure.time))
    };
    let processes = status.processes.iter().map(process);
    let failure = status.usage.last_failure.as_ref().map(failure);
    status.fault.iter().cloned().chain(processes).chain(failure).collect()
}

fn whose(agent: Option<&str>, project: Option<&str>) -> String {
    let agent = agent.map(|agent| format!(" for {agent}"));
    let project = project.map(|root| format!(" in {}", compile::shown(root.as_ref())));
    agent.into_iter().chain(project).collect()
}

fn ago(time: Time) -> String {
    match time.age().as_secs() {
        seconds @ ..60 => format!("{seconds} s ago"),
        seconds @ 60..3600 => format!("{} min ago", seconds / 60),
        seconds @ 3600..172_800 => format!("{} h ago", seconds / 3600),
        seconds => format!("{} days ago", seconds / 86_400),
    }
}

fn unseen(direct: &[DirectEntries]) -> String {
    if direct.is_empty() {
        return String::new();
    }
    let lines = direct.iter().map(|it| format!("{}: {}\n", it.agent, it.servers.join(", ")));
    let lines = terminal::indented(&lines.collect::<String>(), 4);
    format!("\nNot seen, since these entries are direct and do not go through wmcp:\n{lines}")
}

fn last_change(config: &Config) -> Option<Time> {
    let team = config.project().map(|root| root.join(config::TEAM_FILE));
    let files = team.into_iter().chain([config.path().to_owned()]);
    files.filter_map(|file| file.metadata().ok()?.modified().ok()).max().map(Time::from)
}

/// A server with a direct entry may be in use without our knowing.
fn unused(all: &[Status], config: &Arc<Config>, summary: &Summary) -> String {
    if !config.keeps_log() {
        return "\nThe config has `log = false`, so calls and failures are not counted.\n".into();
    }
    let is_unused =
        |it: &&Status| it.is_enabled && it.direct_agents.is_empty() && it.usage.calls.recent() == 0;
    let (mut lines, mut sum) = (String::new(), 0);
    for Status { name, .. } in all.iter().filter(is_unused) {
        lines += &match gateway::history::tool_text(config, name) {
            Some((tools, bytes)) => {
                sum += bytes;
                format!("{name}: {} in {}\n", text::count(tools, "tool"), terminal::size(bytes))
            }
            None => format!("{name}: `wmcp check` measures its tools\n"),
        };
    }
    // Counts go by the name, which may be as new as the config's last change.
    let starts =
        [(summary.began, "the history began"), (last_change(config), "the config changed")];
    let period = match starts.into_iter().max() {
        _ if summary.began.is_none() => "yet".to_owned(),
        Some((Some(start), what)) if start > Time::oldest_kept() => {
            format!("since {what} {}", ago(start))
        }
        _ => format!("in the last {KEPT_DAYS} days"),
    };
    let saving = match sum {
        0 => String::new(),
        _ => format!(
            "`twmcp disable NAME` would save each agent {} of tool text.\n",
            terminal::size(sum)
        ),
    };
    match lines.is_empty() {
        true => lines,
        false => format!(
            "\nNo agent has called these {period}:\n{}{saving}",
            terminal::indented(&lines, 4)
        ),
    }
}
