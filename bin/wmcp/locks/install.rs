//! `wmcp install`.

use std::time::Duration;

use ::inspect::locks::Subject;
use cli::{Args, Failure};
use config::Layer;
use packages::{Done, Outcome, Owner, State};

use super::Report;
use crate::{inspect, terminal};

pub fn run(args: &Args) -> cli::Result {
    let timeout = inspect::timeout(args)?;
    let is_for_team = args.value::<String>("scope")?.is_some_and(|scope| scope == "project");
    if args.has("locked") && args.has("scope") {
        return Err(Failure::Usage("--locked writes no lock, so it takes no --scope".into()));
    }
    let (config, mut subjects, mut reports) = super::subjects(args, args.has("locked"))?;
    if is_for_team && args.raw_operands.is_empty() {
        subjects.retain(|it| config.defining_layer(&it.name) == Some(Layer::Team));
        if subjects.is_empty() {
            return Err("this project's .twmcp.toml has no package server that is trusted".into());
        }
    }
    let writer =
        (!args.has("locked")).then_some(if is_for_team { Owner::Team } else { Owner::User });
    reports.extend(super::each(subjects, |it| it, |it| install(it, writer, timeout)));
    // An agent's file that cannot be read is for `twmcp doctor` to report.
    let bypasses = manage::doctor::bypassed_locks(&config).unwrap_or_default();
    let lines =
        bypasses.iter().map(|it| format!("\nNote: {}; `{}` mends that.", it.message, it.fix));
    let closing = String::from_iter(lines) + if bypasses.is_empty() { "" } else { "\n" };
    super::conclude(args, &reports, &terminal::text(&closing))
}

fn install(subject: Subject, writer: Option<Owner>, timeout: Option<Duration>) -> Report {
    let state = subject.package.state();
    let needs_secrets = !matches!(state, State::AsWritten(_)) && !subject.package.is_installed();
    let subject = if needs_secrets { subject.with_secrets() } else { subject };
    if let (State::Unlocked, Some(cause), Some(_)) = (state, subject.obstacle(), writer) {
        return Report::failed(
            &subject,
            format!("it cannot be tried, so it is not locked: {cause}"),
        );
    }
    let Outcome { done, notes } =
        match subject.package.install(writer, &|it| subject.trial(it, timeout)) {
            Ok(outcome) => outcome,
            Err(cause) => return Report::failed(&subject, cause),
        };
    let mut report = match done {
        Done::Locked(lock) => Report::new(&subject, "locked", Some(&lock)),
        Done::Installed(lock) => Report::new(&subject, "installed", Some(&lock)),
        Done::Unchanged(lock) => Report::new(&subject, "unchanged", Some(&lock)),
        Done::AsWritten(why) => Report::skipped(&subject, State::AsWritten(why).to_string()),
    };
    report.notes.extend(notes);
    report
}
