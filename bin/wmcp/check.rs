//! `wmcp check`.

use std::sync::Arc;

use ::inspect::check::{self, Candidate, Report, Verdict};
use cli::{Args, Failure};
use config::{Config, Expose, Via, text};
use dialoguer::console::style;
use gateway::Address;

use crate::progress::Progress;
use crate::{inspect, target, terminal};

const MUCH_TOOL_TEXT: usize = 20_000;
const HEADINGS: [&str; 7] = ["SERVER", "STATE", "TYPE", "REVISION", "CONNECT", "TOOLS", "SIZE"];
const FIRST_NUMERIC_COLUMN: usize = 4;

pub fn run(args: &Args) -> cli::Result {
    let timeout = inspect::timeout(args)?;
    if args.raw_operands.is_empty() && args.has("header") {
        return Err(Failure::Usage("--header needs the server to be named".into()));
    }
    let config = match gateway::config_here(args.path("config").as_deref()) {
        Ok(config) => Some(Arc::new(config)),
        Err(error) if args.raw_operands.is_empty() => return Err(error.into()),
        // A URL needs no config, and each name reports the fault by itself.
        Err(_) => None,
    };
    if let Some(config) = &config {
        target::note_distrust(config);
    }
    let agent: Option<String> = args.value("agent")?;
    let expose = config.as_ref().map(|config| config.expose(agent.as_deref()));
    let candidates = candidates(args, config.as_ref())?;
    let found = candidates.iter().filter_map(Candidate::found);
    let settings = target::settings(args, found.map(|found| &found.definition));

    let progress =
        Progress::new(candidates.iter().map(|candidate| terminal::word(&candidate.name)).collect());
    let reports = progress.during(|| {
        check::all(candidates, &settings, timeout, |position| progress.finish(position))
    });

    let printed = match args.has("json") {
        true => cli::print(terminal::json(&serde_json::to_string(&reports)?)),
        false if reports.is_empty() => cli::print("The config has no servers.\n"),
        false => cli::print(table(&reports) + &summary(&reports) + advice(&reports, expose)),
    };
    inspect::conclude(printed, reports.iter().any(|report| report.state == Verdict::Failed))
}

fn candidates(args: &Args, config: Option<&Arc<Config>>) -> cli::Result<Vec<Candidate>> {
    let (names, like) = (args.operands()?, target::address(args)?);
    Ok(match config {
        Some(config) if names.is_empty() => Candidate::configured(config, &like),
        _ => (names.into_iter())
            .map(|server| Candidate::at(Address { server, ..like.clone() }, config))
            .collect(),
    })
}

/// Says so if the tools would fill much of every prompt, and the hub does not search them yet.
fn advice(reports: &[Report], expose: Option<Expose>) -> &'static str {
    let hub = Some(Via::Hub.to_string());
    let listed = reports.iter().filter(|it| it.via != hub || expose != Some(Expose::Search));
    if listed.filter_map(|report| report.tools_bytes).sum::<usize>() <= MUCH_TOOL_TEXT {
        return "";
    }
    "An agent with no tool search of its own puts all that into every prompt.\n\
     With `via = \"hub\"` and `expose = \"search\"` it gets four small tools instead.\n"
}

fn table(reports: &[Report]) -> String {
    let notes = |report: &Report| {
        let warnings = report.warnings.iter().map(|warning| format!("warning: {warning}"));
        report.error.clone().into_iter().chain(warnings).collect()
    };
    let rows = reports.iter().map(|report| (cells(report), notes(report)));
    terminal::table(HEADINGS, FIRST_NUMERIC_COLUMN, rows)
}

fn cells(report: &Report) -> [String; HEADINGS.len()] {
    let state = match report.state {
        Verdict::Ok => style("ok").green(),
        Verdict::Failed => style("failed").red().bold(),
        Verdict::Disabled => style("disabled").dim(),
    };
    let time =
        |ms| if ms < 1000 { format!("{ms} ms") } else { format!("{:.1} s", ms as f64 / 1e3) };
    [
        style(terminal::word(&report.name)).bold().to_string(),
        state.to_string(),
        report.kind.unwrap_or_default().to_owned(),
        report.revision.unwrap_or_default().to_owned(),
        report.connect_ms.map(time).unwrap_or_default(),
        report.tools.map(|count| count.to_string()).unwrap_or_default(),
        report.tools_bytes.map(terminal::size).unwrap_or_default(),
    ]
}

fn summary(reports: &[Report]) -> String {
    let count = |state| reports.iter().filter(|report| report.state == state).count();
    let (ok, failed) = (count(Verdict::Ok), count(Verdict::Failed));
    format!(
        "\n{ok} of {} ok, with {} in {}\n",
        text::count(ok + failed, "server"),
        text::count(reports.iter().filter_map(|report| report.tools).sum(), "tool"),
        terminal::size(reports.iter().filter_map(|report| report.tools_bytes).sum()),
    )
}
