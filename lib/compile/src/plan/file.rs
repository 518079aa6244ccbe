//! The plan for one file.

use std::collections::BTreeMap;
use std::path::Path;

use agents::{At, Kind, Place, Shape};
use config::{Layer, Secrets};
use document::{BOM, Document};

use super::job::{Job, Mode};
use super::snapshot::Inputs;
use super::table::{TablePlan, left_alone};
use super::wording::{Report, distinct};
use crate::notes::Notes;
use crate::record::{FileRecord, Layers, Table};
use crate::store::{Change, Update};
use crate::text::shown;
use crate::{Result, vacant};

pub struct FilePlan {
    /// The agents of this run that write to it.
    pub agents: Vec<String>,
    /// Whether it is only a second file of theirs.
    pub is_companion: bool,
    /// Whether it concerns the user even if nothing changes.
    pub is_asked_for: bool,
    /// What writing it does that the user may not expect.
    pub notes: Notes,
    pub update: Update,
    pub(super) shape: &'static Shape,
    pub(super) tables: Vec<TablePlan>,
}

impl FilePlan {
    /// `jobs` are all that concern the file, first the one that gives it its form. `None` for a
    /// file that is not to be touched.
    pub(super) fn make(
        inputs: &Inputs,
        jobs: &[&Job],
        report: &mut Report,
    ) -> Result<Option<FilePlan>> {
        let (Job { place, real_path, .. }, snapshot) = (jobs[0], inputs.snapshot);
        let has = |mode| jobs.iter().any(|job| job.mode == mode);
        let mut old = snapshot.record.files.get(real_path).cloned().unwrap_or_default();
        let Some(file) = snapshot.file(real_path).transpose()? else {
            let change = Change::of(&place.path, real_path.clone(), None);
            let new = with_claims(&old, jobs, &snapshot.config_id);
            return Ok(Some(FilePlan::of(jobs, Update::new(change, old, new, Vec::new()))));
        };
        let change = file.anew(&place.path);
        let was_deleted =
            change.before.is_none() && (old.text.is_some() || old.entries().next().is_some());
        if was_deleted && has(Mode::Uninstall) {
            return Ok(Some(FilePlan::of(
                jobs,
                Update::new(change, old, FileRecord::default(), Vec::new()),
            )));
        } else if was_deleted && !has(Mode::Compile) {
            report.notes.list(
                "not recreating the deleted".into(),
                &shown(&place.path),
                "; `twmcp compile` does",
            );
            return Ok(None);
        } else if was_deleted {
            for table in old.tables.values_mut() {
                *table = Table { claims: std::mem::take(&mut table.claims), ..Table::default() };
            }
        }
        vacant::refuse_empty(&change, &old)?;
        FilePlan::merging(inputs, jobs, change, old, report).map(Some)
    }

    fn merging(
        inputs: &Inputs,
        jobs: &[&Job],
        mut change: Change,
        old: FileRecord,
        report: &mut Report,
    ) -> Result<FilePlan> {
        let document = inputs.documents[change.real_path.as_path()]
            .as_ref()
            .map_err(|it| left_alone(it.clone()))?;
        let mut by_table = BTreeMap::<&At, Vec<&Job>>::new();
        for job in jobs {
            by_table.entry(&job.place.at).or_default().push(job);
        }
        let (mut new, mut tables, mut notes) = (old.clone(), Vec::new(), Notes::default());
        for (at, jobs) in by_table {
            let record = new.tables.entry(at.clone()).or_default();
            let document = change.before.is_some().then_some(document);
            let mut table = TablePlan::make(inputs, &jobs, document, record, report, &mut notes)?;
            *record = std::mem::take(&mut table.record);
            tables.push(table);
        }
        change.after = new_text(&change, document, jobs, &tables)?;
        // A file that git tracks is not ours to delete, whoever made it.
        let is_ours = new.created.is_some() && !inputs.snapshot.tracked.contains(&change.real_path);
        tidy(&mut change, jobs, (&new, is_ours), &mut notes);
        guard(&mut change, jobs[0], (&old, &new), &tables);

        let has_servers = |job: &Job| {
            job.mode == Mode::Compile
                && job.place.kind != Kind::Local
                && new.entries().next().is_some()
        };
        let is_asked_for = change.after.is_some()
            && jobs.iter().any(|job| job.always_writes() || has_servers(job));
        let touched = tables
            .iter()
            .flat_map(|table| table.changes().map(|step| (table.at.clone(), step.name.clone())));
        let update = Update::new(change, old, new, touched.collect());
        Ok(FilePlan { is_asked_for, notes, tables, ..FilePlan::of(jobs, update) })
    }

    fn of(jobs: &[&Job], update: Update) -> FilePlan {
        let Place { shape, is_companion, .. } = jobs[0].place;
        let (agents, notes, tables) = (agents_of(jobs), Notes::default(), Vec::new());
        FilePlan { agents, is_companion, is_asked_for: false, update, notes, shape, tables }
    }

    pub fn change(&self) -> &Change {
        &self.update.change
    }
}

/// The agents of this run among these jobs, each once.
pub fn agents_of(jobs: &[&Job]) -> Vec<String> {
    let of_this_run = jobs.iter().filter(|job| job.mode != Mode::Other);
    distinct(of_this_run.map(|job| job.agent.name().into()).collect())
}

/// For a file that was not even read: the record still learns of the compile, for `sync`.
fn with_claims(old: &FileRecord, jobs: &[&Job], config_id: &Path) -> FileRecord {
    let mut new = old.clone();
    for job in jobs.iter().filter(|job| job.mode != Mode::Other) {
        let claims = &mut new.tables.entry(job.place.at.clone()).or_default().claims;
        let claim = job.claim(config_id, Vec::new());
        let known =
            claims.iter().position(|it| it.agent == claim.agent && it.config == claim.config);
        let known = known.map_or(claims.len()..claims.len(), |at| at..at + 1);
        claims.splice(known, Some(claim).filter(|_| job.mode != Mode::Uninstall));
    }
    new
}

fn new_text(
    change: &Change,
    document: &Document,
    jobs: &[&Job],
    tables: &[TablePlan],
) -> Result<Option<String>> {
    let is_edited = tables.iter().any(|table| table.changes().next().is_some());
    if !is_edited && !jobs.iter().any(|job| job.always_writes()) {
        return Ok(change.before.clone());
    }
    let edit = |table: &TablePlan| table.edit(Place::keys_of(&table.at, jobs[0].place.shape));
    let text = document.edited(&Vec::from_iter(tables.iter().map(edit)))?;
    // To a later run, a file of 0 bytes would look like one that is being saved.
    Ok(Some(if text.is_empty() && change.before.as_ref() != Some(&text) {
        "\n".into()
    } else {
        text
    }))
}

/// Drops a byte order mark that would hide our entries, and a file of ours that is left empty.
fn tidy(
    change: &mut Change,
    jobs: &[&Job],
    (new, is_ours): (&FileRecord, bool),
    notes: &mut Notes,
) {
    let Job { place, agent, mode, .. } = jobs[0];
    let is_used = change.alters_text()
        || new.entries().any(|it| !it.is_original)
        || jobs.iter().any(|job| job.always_writes());
    let Some(text) = &mut change.after else { return };
    if !place.shape.reads_bom && text.starts_with(BOM) && is_used && *mode != Mode::Uninstall {
        text.drain(..BOM.len());
        notes.say(format!(
            "{}: dropped the byte order mark, which {} cannot read",
            shown(&place.path),
            agent.name()
        ));
    }
    let is_needed = |job: &&Job| job.mode != Mode::Uninstall && job.asked.layers != Layers::Project;
    if is_ours && !jobs.iter().any(is_needed) && vacant::is_vacant(text, place.shape.syntax) {
        change.after = None;
    }
}

/// Says how private the file must be.
fn guard(
    change: &mut Change,
    job: &Job,
    (old, new): (&FileRecord, &FileRecord),
    tables: &[TablePlan],
) {
    let carries_secrets = tables.iter().any(|table| table.carries_secrets);
    change.was_secret = old.holds_secrets(false);
    change.secret = new.holds_secrets(true) || carries_secrets;
    change.is_users_secret = !new.holds_secrets(false) && !carries_secrets;
    change.private = tables.iter().any(|table| table.finds_secrets);
    change.has_modes = !job.asked.windows;
    let is_in_project = job.place.kind == Kind::Project;
    let claims = new.tables.values().flat_map(|table| &table.claims);
    let is_local = |name: &String| job.view.config.layer(name) == Some(Layer::Local);
    let is_our_file = change.before.is_none() || old.created.is_some();
    let is_personal = claims.flat_map(|claim| &claim.servers).any(is_local)
        || tables.iter().any(|table| table.is_personal);
    change.personal = is_in_project && is_our_file && is_personal;
    change.ways_out = ", or keep them out of it with --via stdio".into();
    if job.secrets().with(None) == Secrets::Inline {
        change.ways_out += " or --secrets reference";
    }
    if is_in_project && job.agent.settings.config_path.is_none() {
        change.ways_out += ", or write elsewhere with --scope user";
    }
}
