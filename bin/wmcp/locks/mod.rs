//! What `wmcp install` and `wmcp update` have in common.

pub mod install;
pub mod update;

use std::sync::Arc;

use ::inspect::locks::{Subject, ToolChanges, side_by_side};
use cli::Args;
use config::Config;
use dialoguer::console::{Alignment, measure_text_width, pad_str, style};
use serde::Serialize;

use crate::progress::Progress;
use crate::{inspect, target, terminal};

/// What became of one server.
#[derive(Default, Serialize)]
struct Report {
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    agent: Option<String>,
    state: &'static str,
    package: Option<String>,
    version: Option<String>,
    error: Option<String>,
    notes: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    newest: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tools: Option<ToolChanges>,
    /// The rest of its line.
    #[serde(skip)]
    summary: String,
}

impl Report {
    fn new(subject: &Subject, state: &'static str, lock: Option<&packages::Lock>) -> Report {
        Report {
            name: subject.name.clone(),
            agent: subject.agent.clone(),
            state,
            package: lock.map(|lock| lock.package().into()),
            version: lock.map(|lock| lock.version().into()),
            summary: lock
                .map(|it| format!("{} {}", it.package(), it.version()))
                .unwrap_or_default(),
            ..Report::default()
        }
    }

    fn failed(subject: &Subject, cause: impl ToString) -> Report {
        Report { error: Some(cause.to_string()), ..Report::new(subject, "failed", None) }
    }

    fn skipped(subject: &Subject, why: String) -> Report {
        Report { notes: vec![why], ..Report::new(subject, "skipped", None) }
    }
}

/// The package servers among the operands, or else among all here, and a report for each name that
/// is of no use. Of all servers, only a `strict` caller hears about the faulty ones.
fn subjects(args: &Args, strict: bool) -> cli::Result<(Arc<Config>, Vec<Subject>, Vec<Report>)> {
    let (config, wanted) = target::named_servers(args)?;
    let is_named = !wanted.is_empty();
    let (mut subjects, mut reports) = (Vec::new(), Vec::new());
    for name in config.server_names().filter(|name| !is_named || wanted.iter().any(|it| it == name))
    {
        let report = |state| Report { name: name.into(), state, ..Report::default() };
        match Subject::of(&config, name) {
            Ok(found) if found.is_empty() && is_named => {
                let why = match config.is_enabled(name, None) {
                    true => "it is not a package that npx, uvx or their like fetch",
                    false => "it is switched off",
                };
                reports.push(Report { notes: vec![why.into()], ..report("skipped") });
            }
            Ok(found) => subjects.extend(found),
            Err(error) if is_named || strict => {
                reports.push(Report { error: Some(error.to_string()), ..report("failed") });
            }
            Err(_) => {}
        }
    }
    Ok((config, subjects, reports))
}

/// Runs `work` for all side by side, and shows whom it is waiting for.
fn each<T: Send, R: Send>(
    items: Vec<T>,
    subject: impl Fn(&T) -> &Subject,
    work: impl Fn(T) -> R + Sync,
) -> Vec<R> {
    let progress =
        Progress::new(items.iter().map(|it| terminal::word(&subject(it).label())).collect());
    progress.during(|| {
        side_by_side(items.into_iter().enumerate(), |(position, item)| {
            let result = work(item);
            progress.finish(position);
            result
        })
    })
}

fn table(reports: &[Report]) -> String {
    let label = |report: &Report| {
        let agent = report.agent.as_ref().map(|agent| format!(" ({agent})"));
        terminal::word(&format!("{}{}", report.name, agent.unwrap_or_default()))
    };
    let width = reports.iter().map(|it| measure_text_width(&label(it))).max().unwrap_or(0);
    let mut table = String::new();
    for report in reports {
        let state = style(format!("{:9}", report.state));
        let state = match report.state {
            "failed" => state.red().bold(),
            "skipped" | "unchanged" => state.dim(),
            _ => state.green(),
        };
        let name = style(pad_str(&label(report), width, Alignment::Left, None).into_owned()).bold();
        table += format!("{name}  {state}  {}", terminal::word(&report.summary)).trim_end();
        table.push('\n');
        table.extend(report.error.iter().chain(&report.notes).map(|it| terminal::indented(it, 4)));
    }
    table
}

/// Prints the reports, and then `closing`. Any failure is the command's.
fn conclude(args: &Args, reports: &[Report], closing: &str) -> cli::Result {
    let printed = match args.has("json") {
        true => cli::print(terminal::json(&serde_json::to_string(reports)?)),
        false if reports.is_empty() && closing.is_empty() => {
            cli::print("No server here is a package that npx, uvx or their like fetch.\n")
        }
        false => cli::print(table(reports) + closing),
    };
    inspect::conclude(printed, reports.iter().any(|report| report.error.is_some()))
}
