//! `wmcp log`.

use std::fmt::Write;
use std::thread;
use std::time::Duration;

use activity::{Event, Filter, Kind, Reader, Time};
use cli::{Args, Failure};
use dialoguer::console::style;

use crate::terminal;

const DEFAULT_LINES: usize = 100;
const FOLLOW_INTERVAL: Duration = Duration::from_millis(200);
const PRINTED_AT_ONCE_BYTES: usize = 64 << 10;

pub fn run(args: &Args) -> cli::Result {
    let (filter, follows) = (filter(args)?, args.has("follow"));
    // A script wants all of it, and so does whoever says from when.
    let wants_all = args.has("since") || args.has("json") && !follows;
    let lines = args.value("lines")?.or((!wants_all).then_some(DEFAULT_LINES));
    let mut reader = Reader::new(&filter)?;
    let mut printer = Printer { json: args.has("json"), ..Printer::default() };
    match lines {
        Some(count) => reader.last(count)?.into_iter().try_for_each(|it| printer.add(it))?,
        None => reader.each(|event| printer.add(event))?,
    }
    printer.flush()?;
    if printer.count == 0 && lines != Some(0) {
        explain_silence(args, &filter)?;
    } else if printer.count == DEFAULT_LINES && !args.has("lines") && !wants_all && !follows {
        cli::note(format_args!(
            "These are the last {DEFAULT_LINES}; --lines and --since show more."
        ));
    }
    if follows {
        loop {
            thread::sleep(FOLLOW_INTERVAL);
            reader.each(|event| printer.add(event))?;
            printer.flush()?;
        }
    }
    Ok(())
}

fn filter(args: &Args) -> cli::Result<Filter> {
    let since = match args.value::<String>("since")? {
        None => Time::default(),
        Some(age) => Time::ago(&age).ok_or_else(|| {
            Failure::Usage("--since takes an age with its unit, such as 15m, 2h or 7d".into())
        })?,
    };
    Ok(Filter {
        server: args.operands()?.pop(),
        agent: args.value("agent")?,
        since,
        only_failures: args.has("failed"),
        without_stderr: false,
    })
}

/// No lines may mean a mistyped name, or that there is no history.
fn explain_silence(args: &Args, filter: &Filter) -> cli::Result {
    let config = gateway::config_here(args.path("config").as_deref()).ok();
    if let Some((config, name)) = config.as_ref().zip(filter.server.as_ref()) {
        let is_builtin_or_hub = builtins::names().any(|it| it == name) || name.starts_with('@');
        let has_history = activity::Summary::read()?.servers().any(|it| it.name == *name);
        if !(config.has_server(name) || is_builtin_or_hub || has_history) {
            return Err(config.unknown_server(name).into());
        }
    }
    if config.is_some_and(|config| !config.keeps_log()) {
        cli::note("The config has `log = false`, so no history is kept.");
    } else if !args.has("json") && !args.has("follow") {
        cli::note("Nothing is logged for that. `wmcp status` names the agents that it cannot see.");
    }
    Ok(())
}

#[derive(Default)]
struct Printer {
    json: bool,
    pending: String,
    count: usize,
}

impl Printer {
    fn add(&mut self, event: Event) -> cli::Result {
        match self.json {
            true => self.pending += &terminal::json(&serde_json::to_string(&event)?),
            false => write_line(&mut self.pending, &event)?,
        }
        self.count += 1;
        if self.pending.len() < PRINTED_AT_ONCE_BYTES { Ok(()) } else { self.flush() }
    }

    fn flush(&mut self) -> cli::Result {
        cli::print(std::mem::take(&mut self.pending))
    }
}

fn write_line(out: &mut String, event: &Event) -> std::fmt::Result {
    let project = event.project.as_deref().and_then(|root| root.rsplit(['/', '\\']).next());
    let whose = match (event.agent.as_deref(), project) {
        (Some(agent), Some(project)) => format!("{agent} in {project}"),
        (Some(agent), None) => agent.to_owned(),
        (None, Some(project)) => format!("in {project}"),
        (None, None) => "-".to_owned(),
    };
    let news = style(terminal::word(&news(event)));
    writeln!(
        out,
        "{}  {}  {}  {}",
        style(event.time.local()).dim(),
        style(format!("{:12}", terminal::word(&event.server))).bold(),
        style(format!("{:22}", terminal::word(&whose))).dim(),
        if event.cause.is_some() { news.red() } else { news },
    )?;
    event.stderr.iter().try_for_each(|line| writeln!(out, "    {}", terminal::word(line)))
}

fn news(event: &Event) -> String {
    let subject = event.subject().unwrap_or_default();
    let took = event.ms.map(|ms| format!(" ({})", terminal::duration(ms))).unwrap_or_default();
    let process = event.pid.map(|pid| format!(" as process {pid}")).unwrap_or_default();
    let status = event.status.as_deref().unwrap_or_default();
    let cause = event.cause.as_ref().map(|it| Vec::from_iter(it.lines().map(str::trim)).join(" "));
    match (event.kind, cause) {
        (Kind::Start, Some(cause)) => format!("did not start: {cause}"),
        (Kind::Start, None) => {
            let verb = if event.pid.is_some() { "started" } else { "connected" };
            let version = event.version.as_ref().map(|it| format!(" at version {it}"));
            format!("{verb}{}{process}{took}", version.unwrap_or_default())
        }
        (Kind::Exit, Some(_)) => format!("died{process} ({status})"),
        (Kind::Exit, None) => format!("stopped{process} ({status})"),
        (Kind::Stderr, _) => format!("| {}", event.text.as_deref().unwrap_or_default()),
        (Kind::Refused, Some(cause)) if event.host.is_some() => cause,
        (Kind::Refused, cause) => format!("refused {subject}: {}", cause.unwrap_or_default()),
        (Kind::Call, Some(cause)) => format!("{subject}{took} failed: {cause}"),
        (Kind::Call, None) => {
            format!("{subject}{took} {}", event.outcome.map_or("", |it| it.name()))
        }
    }
}
