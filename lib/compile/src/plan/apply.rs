//! Carries out a plan.

use std::collections::HashSet;
use std::path::Path;

use super::table::TablePlan;
use super::{FilePlan, Plan};
use crate::Result;
use crate::record::{Record, Said};
use crate::store::{Outcome, Store, git};

impl Plan {
    /// Writes every file that can be, tells `report` of each, and records what is now ours.
    pub fn apply(
        &self,
        store: &Store,
        mut report: impl FnMut(&FilePlan, Result<Outcome>),
    ) -> Result<()> {
        // Fields are set aside before their entry goes, and forgotten only once it is back.
        let mut meanwhile = self.set_aside.clone();
        for (path, table) in tables_of(&self.files) {
            let mut fields = meanwhile.get(path, &table.at);
            fields.extend(table.set_aside.clone());
            meanwhile.set(path, &table.at, fields);
        }
        meanwhile.save_over(&self.set_aside)?;
        let updates = Vec::from_iter(self.files.iter().map(|file| &file.update));
        let mut written = Vec::new();
        let record = store.update(&self.record, &updates, |position, outcome| {
            written.extend(outcome.is_ok().then_some(&self.files[position]));
            report(&self.files[position], outcome);
        })?;
        let mut afterwards = meanwhile.clone();
        for (path, table) in tables_of(written.iter().copied()) {
            afterwards.set(path, &table.at, table.set_aside.clone());
        }
        afterwards.save_over(&meanwhile)?;
        self.said.as_ref().map_or(Ok(()), Said::save)?;
        self.take_back_exclusions(&written, &record)
    }

    /// A line in git's exclude list goes with its file, or with our hold on the file.
    fn take_back_exclusions(&self, written: &[&FilePlan], record: &Record) -> Result<()> {
        let is_left = |file: &&&FilePlan| {
            let change = file.change();
            let is_released = self.is_uninstall && !record.files.contains_key(&change.real_path);
            file.update.old.is_excluded
                && (is_released && !change.secret || change.alters_text() && change.after.is_none())
        };
        let left: HashSet<&Path> =
            written.iter().filter(is_left).map(|it| &*it.change().real_path).collect();
        if left.is_empty() {
            return Ok(());
        }
        let recorded =
            record.files.iter().filter(|(_, file)| file.is_excluded).map(|(path, _)| &**path);
        let secret =
            written.iter().filter(|it| it.change().secret).map(|it| &*it.change().real_path);
        Ok(git::include(
            left.iter().copied(),
            recorded.chain(secret).filter(|it| !left.contains(it)),
        )?)
    }
}

fn tables_of<'a>(
    files: impl IntoIterator<Item = &'a FilePlan>,
) -> impl Iterator<Item = (&'a Path, &'a TablePlan)> {
    files
        .into_iter()
        .flat_map(|file| file.tables.iter().map(|table| (&*file.change().real_path, table)))
}
