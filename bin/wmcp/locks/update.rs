//! `wmcp update`.

use std::time::Duration;

use ::inspect::locks::{Subject, ToolChanges};
use cli::{Args, Failure};
use config::text;
use packages::{Lock, State, Updated};

use super::Report;
use crate::confirm::confirm;
use crate::{inspect, terminal};

/// A lock, and the newer one that its command would get today.
struct Offer {
    subject: Subject,
    old: Lock,
    new: Lock,
}

pub fn run(args: &Args) -> cli::Result {
    let timeout = inspect::timeout(args)?;
    if args.has("undo") && (args.raw_operands.is_empty() || args.has("check")) {
        return Err(Failure::Usage(
            "--undo needs the server's name, and goes without --check".into(),
        ));
    }
    let (_, subjects, mut reports) = super::subjects(args, false)?;
    if args.has("undo") {
        reports.extend(super::each(subjects, |it| it, undo));
        return super::conclude(args, &reports, "");
    }
    let mut offers = Vec::new();
    for found in super::each(subjects, |it| it, look) {
        match found {
            Ok(offer) => offers.push(offer),
            Err(report) => reports.push(*report),
        }
    }
    if offers.is_empty() {
        return super::conclude(args, &reports, "");
    }
    let shown = Vec::from_iter(offers.iter().map(|offer| offer.report("newer")));
    if args.has("check") {
        reports.extend(shown);
        return inspect::conclude(super::conclude(args, &reports, ""), true);
    }
    if !args.has("yes") {
        cli::note(super::table(&shown));
        confirm(args, &format!("Update {}?", text::count(offers.len(), "server")))?;
    }
    reports.extend(super::each(offers, |it| &it.subject, |offer| offer.accept(timeout)));
    let closing = match reports.iter().any(|report| report.state == "updated") {
        true => "\n`wmcp update NAME --undo` goes back.\n",
        false => "",
    };
    super::conclude(args, &reports, closing)
}

/// The report is for a server with nothing to offer.
fn look(subject: Subject) -> Result<Offer, Box<Report>> {
    let old = match subject.package.state() {
        State::Locked(lock) => lock,
        State::Refused(why) => return Err(Report::failed(&subject, why).into()),
        other => return Err(Report::skipped(&subject, other.to_string()).into()),
    };
    let subject = subject.with_secrets();
    let new = subject.package.newest().map_err(|cause| Report::failed(&subject, cause))?;
    if old.is_outdated_by(&new) {
        return Ok(Offer { subject, old, new });
    }
    let mut report = Report::new(&subject, "unchanged", Some(&old));
    if new.is_older_than(&old) {
        report.notes.push(format!(
            "the newest release that it may take is {}, which is older; to go back to that, \
             write it in the command",
            new.version()
        ));
    }
    Err(report.into())
}

impl Offer {
    fn report(&self, state: &'static str) -> Report {
        let Offer { subject, old, new } = self;
        let mut report = Report::new(subject, state, Some(old));
        report.newest = Some(new.version().into());
        if new.version() != old.version() {
            report.summary += &format!(" -> {}", new.version());
        }
        report.summary += &match old.changes_below(new) {
            0 => ", and no package below it changes".to_owned(),
            1 => ", and 1 package below it changes".to_owned(),
            count => format!(", and {count} packages below it change"),
        };
        let warning = |release| format!("warning: the registry now has OTHER FILES as {release}");
        report.notes.extend(old.replaced_in(new).into_iter().map(warning));
        report
    }

    fn accept(self, timeout: Option<Duration>) -> Report {
        let Offer { subject, old, new } = &self;
        let updated = subject.package.update((old, new), &|it| subject.trial(it, timeout));
        let Updated { before, after, notes } = match updated {
            Ok(updated) => updated,
            Err(cause) => {
                let error = Some(format!("it stays at {}: {cause}", old.version()));
                return Report { error, ..self.report("failed") };
            }
        };
        let mut report = self.report("updated");
        report.version = Some(new.version().into());
        report.tools = before.map(|before| ToolChanges::between(&before, &after));
        report.notes.extend(describe(report.tools.as_ref()).into_iter().chain(notes));
        report
    }
}

fn describe(changes: Option<&ToolChanges>) -> Vec<String> {
    let Some(ToolChanges { added, removed, changed }) = changes else {
        return vec!["the old version does not start, so the tools were not compared".into()];
    };
    let changed = changed.iter().map(|(name, members)| format!("{name} ({})", members.join(", ")));
    let kinds =
        [("new", added.clone()), ("removed", removed.clone()), ("changed", changed.collect())];
    let lines = kinds.into_iter().filter(|(_, names)| !names.is_empty());
    let lines =
        lines.map(|(kind, names)| terminal::word(&format!("{kind} tools: {}", names.join(", "))));
    Some(Vec::from_iter(lines))
        .filter(|lines| !lines.is_empty())
        .unwrap_or(vec!["its tools are the same".into()])
}

fn undo(subject: Subject) -> Report {
    match subject.package.undo() {
        Ok((lock, notes)) => Report { notes, ..Report::new(&subject, "restored", Some(&lock)) },
        Err(cause) => Report::failed(&subject, cause),
    }
}
