//! From the config and the agents' present files to their new text.
//!
//! A command becomes `jobs`, one for each agent and table, and a `snapshot` reads all that they
//! concern. From there on no file is read or written. Each table goes through three steps:
//!
//! 1. `want`: which entries is it to have, and in what form?
//! 2. `merge`: given that, the record and the file, what becomes of each entry, and why?
//! 3. `table` and `file`: the new record and the new text.
//!
//! `wording` and `show` read notes and diffs off the reasons. Only `apply` changes an agent's file.

mod apply;
mod file;
mod job;
mod jobs;
mod merge;
mod projects;
mod request;
mod show;
mod snapshot;
mod table;
mod want;
mod wording;

use std::collections::HashMap;
use std::path::Path;

use agents::{Compatibility, Kind, Roster};
use config::text::shell_word;
use config::{Config, gateway, paths};

pub use file::FilePlan;
use job::{Job, Mode};
use jobs::Jobs;
pub use request::{Compile, Repeat, Request};
pub use show::diff;
use snapshot::{Inputs, Snapshot};
use wording::Report;

use crate::Result;
use crate::notes::Notes;
use crate::record::{Record, Said, SetAside};
use crate::store::{Change, Store};
use crate::text::shown;

pub struct Plan {
    pub files: Vec<FilePlan>,
    /// The files and entries that cannot be planned, which stop no other.
    pub failures: Vec<String>,
    pub notes: Notes,
    /// Whether there was any table to look at.
    pub has_jobs: bool,
    /// Whether any of them was ever compiled, and not only imported from.
    pub has_compiles: bool,
    record: Record,
    set_aside: SetAside,
    /// If this run changes it.
    said: Option<Said>,
    is_uninstall: bool,
}

impl Plan {
    /// `config` is as seen from the current folder. `store` says that the plan will be applied.
    pub fn make(
        config: &Config,
        roster: &Roster,
        request: &Request,
        store: Option<&Store>,
    ) -> Result<Plan> {
        let record = Record::load()?;
        let Jobs { list: mut jobs, notes, failures, .. } =
            Jobs::of(request, config, roster, &record)?;
        // Entries for the gateway hold its token, so there must be one for the snapshot to read.
        if store.is_some() && jobs.iter().any(|job| job.target().uses_gateway()) {
            gateway::token()?;
        }
        let snapshot = Snapshot::take(&mut jobs, config, roster, record)?;

        let compile = if let Request::Compile(compile) = request { Some(compile) } else { None };
        let inputs = Inputs::new(&jobs, roster, &snapshot, compile.is_some_and(|it| it.replace));
        let mut report = Report::new(notes, failures, undo_flags(request, config, roster));
        let mut files = plan_files(inputs, &mut report)?;
        if matches!(request, Request::Setup) {
            report.leave_to_setup();
        }
        let stops_all = compile.is_some() && Compatibility::of(Some(config)).fault_stops_all;
        // A preview shows every note.
        let said = store.map(|_| Said::load()).transpose()?;
        let said =
            said.and_then(|it| it.keep_news(run_name(request, config), &mut report.standing));
        let (mut notes, failures) = report.finish(stops_all)?;
        if let Some(note) = compile.and_then(|it| wording::unsaved_route(it, config, roster)) {
            notes.say(note);
        }

        Change::check(files.iter_mut().map(|file| &mut file.update.change).collect());
        let Snapshot { config_id, record, set_aside, .. } = snapshot;
        let has_compiles = record.claims_of(&config_id).any(|(.., it)| !it.asked.is_adopted());
        let (has_jobs, is_uninstall) = (!jobs.is_empty(), matches!(request, Request::Uninstall(_)));
        Ok(Plan {
            files,
            failures,
            notes,
            has_jobs,
            has_compiles,
            record,
            set_aside,
            said,
            is_uninstall,
        })
    }
}

fn plan_files(mut inputs: Inputs, report: &mut Report) -> Result<Vec<FilePlan>> {
    report.run(&inputs);
    let (mut groups, mut files) = (by_file(inputs.jobs)?, Vec::new());
    // An agent may merge a project's entries into the user's, so those are planned first.
    groups.sort_by_key(|(_, jobs)| jobs[0].place.kind != Kind::User);
    for (position, jobs) in groups {
        let planned = FilePlan::make(&inputs, &jobs, report);
        report.file(&file::agents_of(&jobs), planned.as_ref().err());
        let Ok(Some(file)) = planned else { continue };
        if jobs[0].place.kind == Kind::User && file.shape.merges_scopes {
            let entries = file.document_after()?.table(file.shape.key)?;
            inputs.planned.insert(jobs[0].real_path.clone(), entries);
        }
        files.push((position, file));
    }
    files.sort_by_key(|(position, _)| *position);
    Ok(files.into_iter().map(|(_, file)| file).collect())
}

/// Each file once, however many agents and symlinks lead to it, with the position of the job that
/// gives it its form. That job comes first.
fn by_file<'a>(jobs: &'a [Job<'a>]) -> Result<Vec<(usize, Vec<&'a Job<'a>>)>> {
    let mut files = HashMap::<&Path, Vec<(usize, &Job)>>::new();
    for (position, job) in jobs.iter().enumerate() {
        files.entry(&job.real_path).or_default().push((position, job));
    }
    let mut groups = Vec::new();
    for mut jobs in files.into_values() {
        jobs.sort_by_key(|(_, job)| {
            (job.mode == Mode::Other, job.place.is_companion, job.place.kind)
        });
        let (position, first) = jobs[0];
        let differs = |job: &Job| job.place.shape.key != first.place.shape.key;
        if let Some((_, other)) =
            jobs.iter().find(|(_, job)| job.mode != Mode::Other && differs(job))
        {
            let (one, other, path) =
                (first.agent.name(), other.agent.name(), shown(&first.place.path));
            Err(format!("{one} and {other} cannot share {path}: their formats differ"))?;
        }
        groups.push((
            position,
            Vec::from_iter(jobs.into_iter().map(|(_, job)| job).filter(|job| !differs(job))),
        ));
    }
    groups.sort_by_key(|(position, _)| *position);
    Ok(groups)
}

/// The same for runs that would have the same notes.
fn run_name(request: &Request, config: &Config) -> String {
    let command = match request {
        Request::Compile(compile) => compile.agent.map_or("--all", |it| it.name()),
        _ => "sync",
    };
    format!("{command} {}", config.folder().unwrap_or(config.path()).display())
}

/// The flags with which `restore` finds this run's files.
fn undo_flags(request: &Request, config: &Config, roster: &Roster) -> String {
    let mut flags = String::new();
    if let Request::Compile(Compile { scope: Some(scope), .. }) = request {
        flags += &format!(" --scope {scope}");
    }
    if !roster.side.is_local() {
        flags += " --windows";
    }
    if paths::default_config().is_ok_and(|usual| usual != config.path()) {
        flags += &format!(" --config {}", shell_word(&config.path().to_string_lossy()));
    }
    flags
}
