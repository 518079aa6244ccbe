//! A change of an agent's file together with the change of its record.

use agents::At;
use config::hash::stable_hash;

use super::backup::Undo;
use super::change::Change;
use crate::record::FileRecord;

pub struct Update {
    pub change: Change,
    pub old: FileRecord,
    pub new: FileRecord,
}

impl Update {
    /// Completes the record with what the change does to the file as a whole. `touched` are the
    /// entries that it sets or removes.
    pub fn new(
        mut change: Change,
        mut old: FileRecord,
        mut new: FileRecord,
        touched: Vec<(At, String)>,
    ) -> Update {
        if change.alters_text() {
            old.outside_saves += u32::from(!is_as_we_left_it(&change, &old));
            change.made_folders = old.created.unwrap_or(0);
            new.created =
                if change.before.is_none() { Some(change.missing_folders) } else { old.created };
            if change.after.is_none() {
                (new.created, new.is_excluded) = (None, false);
            }
            new.text = change.after.as_ref().map(|text| stable_hash(text.bytes()));
            new.outside_saves = old.outside_saves;
            change.undo = Some(Undo { touched, record: old.clone() });
        }
        Update { change, old, new }
    }

    /// The record that is true whether or not the file gets written.
    pub(super) fn while_writing(&self) -> FileRecord {
        let mut record = FileRecord { created: self.new.created, ..self.old.clone() };
        for (at, new) in &self.new.tables {
            let table = record.tables.entry(at.clone()).or_default();
            let changed =
                new.entries.iter().filter(|(name, it)| table.entries.get(*name) != Some(it));
            let changed = Vec::from_iter(changed.map(|(name, it)| (name.clone(), it.clone())));
            for (name, written) in changed {
                // After two crashes in a row, the file may hold what the first left pending.
                if let Some(earlier) = table.pending.insert(name.clone(), written) {
                    table.entries.entry(name).or_insert(earlier);
                }
            }
            table.adopted.extend(new.adopted.iter().cloned());
            if !new.claims.is_empty() {
                table.claims.clone_from(&new.claims);
            }
        }
        record
    }
}

pub fn is_as_we_left_it(change: &Change, record: &FileRecord) -> bool {
    change.before.as_ref().map(|text| stable_hash(text.bytes())) == record.text
}
