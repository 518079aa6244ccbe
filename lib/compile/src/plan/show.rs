//! A plan for people's eyes. Only the servers are shown, and never the file's own text, since a
//! comment or another setting may hold a secret that nothing marks as one.

use config::{Config, secret};
use serde_json::Value;
use similar::TextDiff;

use super::{FilePlan, Plan};
use crate::document::{Map, fresh};
use crate::mask::{Caution, Mask};
use crate::shown;

impl Plan {
    /// The entries that change, in the manner of a unified diff.
    pub fn diff(&self, config: &Config) -> String {
        let (mut mask, known) = (Mask::default(), variable_values(config));
        let changed = self.files.iter().filter(|file| file.change.alters_text());
        changed.map(|file| file.diff(&mut mask, &known)).collect()
    }
}

impl FilePlan {
    /// The file's servers as they would be, with secrets hidden.
    pub fn masked(&self, config: &Config) -> String {
        let (mut mask, known, mut table) = (Mask::default(), variable_values(config), Map::new());
        let steps: std::collections::HashSet<_> =
            self.steps.iter().map(|step| &step.name).collect();
        for (name, entry) in self.present.iter().filter(|(name, _)| !steps.contains(name)) {
            table.insert(name.clone(), mask.apply(entry, &known, Caution::Tables));
        }
        for step in &self.steps {
            let entry = step.new.as_ref().map(|new| mask.apply(new, &step.secrets, Caution::Usual));
            table.extend(entry.map(|entry| (step.name.clone(), entry)));
        }
        fresh(self.shape.syntax, self.shape.key, &table)
    }

    fn diff(&self, mask: &mut Mask, known: &[String]) -> String {
        let path = shown(&self.change.path);
        let old_path = if self.change.before.is_some() { &path } else { "/dev/null" };
        let mut diff = format!("--- {old_path}\n+++ {path}\n");
        for step in self.steps.iter().filter(|step| step.changes) {
            let caution = match step.has_loose_secrets {
                true => Caution::Unlike(step.new.as_ref().unwrap_or(&Value::Null)),
                false => Caution::Tables,
            };
            let known = if step.has_loose_secrets { &step.secrets } else { known };
            let old = self.present.get(&step.name).map(|old| mask.apply(old, known, caution));
            let new = step.new.as_ref().map(|new| mask.apply(new, &step.secrets, Caution::Tables));
            let [old, new] = [old, new].map(|entry| {
                // Sorted, so that the order of an entry's fields shows as no change.
                entry.map_or(String::new(), |mut entry| {
                    entry.sort_all_objects();
                    format!("{entry:#}\n")
                })
            });
            diff += &format!("@@ {} @@\n", step.name.escape_debug());
            for line in TextDiff::from_lines(&old, &new).iter_all_changes() {
                diff += &format!("{}{}", line.tag(), line.value());
            }
        }
        diff
    }
}

/// What the config's variables hold, in case it stands in an entry that is not ours.
fn variable_values(config: &Config) -> Vec<String> {
    let dotenv = config.dotenv().into_iter().flat_map(|dotenv| dotenv.values().cloned());
    let names = config.variable_names().iter().filter(|name| !secret::is_plain_variable(name));
    let environment = names.filter_map(|name| std::env::var(name).ok());
    dotenv.chain(environment).filter(|value| value.len() > 3).collect()
}
