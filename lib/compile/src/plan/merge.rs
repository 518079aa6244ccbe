//! Brings a file's entries in line with what is wanted, and touches only those that are ours.

use serde_json::Value;

use super::claims::Wishes;
use super::hidden::companion_at;
use super::{Context, Destination};
use crate::agents::Shape;
use crate::document::{BOM, Document, Map};
use crate::entry::{self, fingerprint};
use crate::route::{Entry, Secrecy};
use crate::store::Change;
use crate::store::record::{FileRecord, Written};
use crate::{Notes, Result, shown};

pub struct FilePlan {
    /// The requested agents that write to it.
    pub agents: Vec<String>,
    /// Whether it is only a second file of theirs.
    pub is_companion: bool,
    pub change: Change,
    /// What writing it does that the user may not expect.
    pub notes: Notes,
    pub(super) shape: &'static Shape,
    /// The entries that the file has now.
    pub(super) present: Map,
    /// Ours, changed or not, and then those that go.
    pub(super) steps: Vec<Step>,
    pub(super) record: FileRecord,
}

pub(super) struct Step {
    pub name: String,
    /// `None` removes the entry.
    pub new: Option<Value>,
    pub changes: bool,
    pub secrets: Vec<String>,
    /// Whether a secret stands, or stood, outside its env and headers.
    pub has_loose_secrets: bool,
}

impl Context<'_> {
    /// `None` where there is no reason to create the file.
    pub(super) fn merge(
        &self,
        destination: &Destination,
        wishes: Wishes,
        old: Option<&FileRecord>,
    ) -> Result<Option<FilePlan>> {
        let (agent, target) = &destination.writers[0];
        let (shape, file) = (target.shape, shown(&target.path));
        let mut change = Change::read(&target.path)?;
        if change.before.is_none() && target.is_companion && wishes.entries.is_empty() {
            return Ok(None);
        }
        let document = Document::parse(&target.path, change.text(), shape.syntax, shape.key)
            .map_err(|error| format!("{error}; the file was left alone"))?;
        let blank = FileRecord::default();
        let old = old.filter(|_| change.before.is_some()).unwrap_or(&blank);
        let mut merge = Merge {
            present: &document.table,
            old,
            shape,
            file: &file,
            undo: self.undo(agent.name()),
            steps: Vec::new(),
            record: FileRecord { claims: wishes.claims, ..FileRecord::default() },
            notes: Notes::default(),
            carries_secrets: false,
        };
        for (name, entry, shape) in wishes.entries {
            merge.write(name, entry, shape);
        }
        for (name, entry) in &document.table {
            if wishes.kept.contains(name) {
                merge.keep(name);
            } else if !merge.record.entries.contains_key(name) {
                merge.remove_if_ours(
                    name,
                    entry,
                    self.request.replace || wishes.unselected.contains(name),
                );
            }
        }
        if let Some(companion) = companion_at(&target.path).filter(|_| !self.request.replace) {
            if !merge.steps.is_empty() {
                let unwrapped = document.unwrapped_servers();
                merge.carry_over(unwrapped, companion, "its top level", &wishes.unselected);
            }
            if change.before.is_none() || old.hides {
                let for_reader = destination.writers.iter().any(|(_, target)| target.is_companion);
                merge.unhide_file(companion, for_reader, &wishes.unselected)?;
            }
        }
        let Merge { steps, record, mut notes, carries_secrets, .. } = merge;

        let edits = steps
            .iter()
            .filter(|step| step.changes)
            .map(|step| (step.name.as_str(), step.new.as_ref()));
        let mut after = document.edited(&edits.collect::<Vec<_>>());
        if !shape.reads_bom && after.starts_with(BOM) {
            after.drain(..BOM.len());
            notes.say(format!(
                "{file}: dropped the byte order mark, which {} cannot read",
                agent.name()
            ));
        }
        let present = document.table;
        let mut foreign = present.iter().filter(|(name, _)| !record.entries.contains_key(*name));
        change.private =
            foreign.any(|(_, entry)| Entry::carried(entry, shape).secrecy != Secrecy::None);
        change.after = after;
        change.was_secret = old.holds_secrets();
        change.secret = record.holds_secrets() || carries_secrets;
        change.has_modes = self.roster.side.is_local();
        change.ways_out = ", or keep them out of it with --via stdio or --secrets reference, \
                           or write elsewhere with --scope user";
        let (agents, is_companion) = (destination.names(), target.is_companion);
        Ok(Some(FilePlan { agents, is_companion, change, notes, shape, present, steps, record }))
    }

    fn undo(&self, agent: &str) -> String {
        let mut command = format!("twmcp restore {agent}");
        command.extend(self.request.scope.map(|scope| format!(" --scope {scope}")));
        if !self.roster.side.is_local() {
            command += " --windows";
        }
        if config::paths::default_config().is_ok_and(|usual| usual != self.config.path()) {
            command += &format!(" --config {}", self.config.path().display());
        }
        format!(", which twmcp did not write; `{command}` brings the old file back")
    }
}

pub(super) struct Merge<'a> {
    pub present: &'a Map,
    pub old: &'a FileRecord,
    shape: &'a Shape,
    pub file: &'a str,
    /// Ends a note on an entry that the user may miss.
    undo: String,
    pub steps: Vec<Step>,
    pub record: FileRecord,
    pub notes: Notes,
    pub carries_secrets: bool,
}

impl Merge<'_> {
    fn write(&mut self, name: String, mut entry: Entry, shape: &Shape) {
        let present = self.present.get(&name);
        if let Some(present) = present {
            entry.keep_wider_path(present, shape);
        }
        let new = match present {
            Some(present) => entry::merged(present, entry.fields, shape),
            None => entry.fields.into(),
        };
        let changes = present != Some(&new);
        let meaning = |entry| entry::read(&name, entry, shape).ok().map(|it| it.server);
        let is_lost = |present| !self.wrote(&name, present) && meaning(present) != meaning(&new);
        if changes && present.is_some_and(is_lost) {
            self.notes.list(format!("{}: replacing", self.file), &name, &self.undo);
        }
        for key in shape.remote_only {
            if present.is_some_and(|present| present.get(key) != new.get(key)) {
                let before = format!("{}: dropping `{key}` from", self.file);
                self.notes.list(before, &name, ", since only a remote server may have it");
            }
        }
        self.record
            .entries
            .insert(name.clone(), Written(fingerprint(&new, self.shape), entry.secrecy));
        let has_loose_secrets = entry.secrecy == Secrecy::Anywhere || self.had_loose_secrets(&name);
        self.steps.push(Step {
            name,
            new: Some(new),
            changes,
            secrets: entry.secrets,
            has_loose_secrets,
        });
    }

    fn keep(&mut self, name: &str) {
        if let Some(written) = self.old.entries.get(name) {
            self.record.entries.entry(name.into()).or_insert(*written);
        }
    }

    /// With `regardless`, it goes even if somebody else wrote it.
    fn remove_if_ours(&mut self, name: &str, entry: &Value, regardless: bool) {
        if !self.wrote(name, entry) {
            if regardless {
                self.notes.list(format!("{}: removing", self.file), name, &self.undo);
            } else {
                if self.old.entries.contains_key(name) {
                    let why = ", edited since twmcp wrote it and so no longer its own";
                    self.notes.list(format!("{}: leaving", self.file), name, why);
                }
                return;
            }
        }
        let has_loose_secrets = self.had_loose_secrets(name);
        self.steps.push(Step {
            name: name.into(),
            new: None,
            changes: true,
            secrets: Vec::new(),
            has_loose_secrets,
        });
    }

    fn wrote(&self, name: &str, entry: &Value) -> bool {
        self.old
            .entries
            .get(name)
            .is_some_and(|written| written.0 == fingerprint(entry, self.shape))
    }

    fn had_loose_secrets(&self, name: &str) -> bool {
        self.old.entries.get(name).is_some_and(|written| written.1 == Secrecy::Anywhere)
    }
}
