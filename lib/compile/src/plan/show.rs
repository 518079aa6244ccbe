//! A plan for people's eyes. Only the servers are shown, and never the file's own text, since a
//! comment or another setting may hold a secret that nothing marks as one.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use agents::{At, Place};
use config::{Config, Field, Mask, secret, template};
use document::mask::{Caution, Redactor, texts};
use document::{Document, Edit};
use serde_json::Value;

use super::file::FilePlan;
use super::merge::Action;
use super::table::{Step, TablePlan};
use crate::Result;
use crate::text::shown;

/// The entries that change, field by field, in the manner of a unified diff.
pub fn diff(files: &[FilePlan], config: &Config) -> Result<String> {
    let (mut redactor, known) = (Redactor::default(), config.mask());
    let loose = with_loose_variables(config);
    let changed = files.iter().filter(|file| file.change().alters_text());
    changed.map(|file| file.diff(&mut redactor, &known, &loose)).collect()
}

impl FilePlan {
    /// What changes, such as `+ wiki, - memory, ~ github`.
    pub fn summary(&self) -> String {
        const MOST: usize = 12;
        let word = |at: &At, step: &Step| {
            let sign = match step.action {
                Action::Add => '+',
                Action::Remove => '-',
                _ => '~',
            };
            format!("{sign} {}{}", step.name.escape_debug(), project_of(at))
        };
        let words = self.tables.iter().flat_map(|it| it.changes().map(|step| word(&it.at, step)));
        let mut words = Vec::from_iter(words);
        if words.len() > MOST {
            let rest = words.drain(MOST - 1..).count();
            words.push(format!("and {rest} more"));
        }
        words.join(", ")
    }

    /// The entries that go because their server has left the config.
    pub fn orphans(&self) -> Vec<&str> {
        let steps = self.tables.iter().flat_map(|table| &table.steps);
        steps
            .filter(|step| step.action == Action::Remove && !step.reason.is_temporary())
            .map(|it| it.name.as_str())
            .collect()
    }

    /// The file's servers as they would be, with secrets hidden.
    pub fn masked(&self, config: &Config) -> Result<String> {
        let (mut redactor, known) = (Redactor::default(), config.mask());
        let after = self.document_after()?;
        let mut edits = Vec::new();
        for TablePlan { at, steps, .. } in &self.tables {
            let ours: HashMap<_, _> = steps
                .iter()
                .filter(|it| it.value.is_some())
                .map(|step| (&step.name, &step.secrets))
                .collect();
            let mut table = after.table(&Place::keys_of(at, self.shape))?;
            for (name, entry) in &mut table {
                *entry = match ours.get(name) {
                    Some(secrets) => {
                        redactor.apply(entry, &Mask::including_short(*secrets), Caution::Usual)
                    }
                    None => redactor.apply(entry, &known, Caution::Tables),
                };
            }
            let keys = Place::keys_of(at, self.shape).into_iter().map(str::to_owned).collect();
            if at.is_none() || !table.is_empty() {
                edits.push(Edit { at: keys, set: table.into_iter().collect(), ..Edit::default() });
            }
        }
        Document::parse(&self.change().path, "", self.shape.syntax)?.edited(&edits)
    }

    fn diff(&self, redactor: &mut Redactor, known: &Mask, loose: &[String]) -> Result<String> {
        let loose = HashSet::<_>::from_iter(loose.iter().map(|name| self.shape.nearest_name(name)));
        let (change, path) = (self.change(), shown(&self.change().path));
        let named = |text: &Option<String>| if text.is_some() { &path } else { "/dev/null" };
        let mut diff = format!("--- {}\n+++ {}\n", named(&change.before), named(&change.after));
        let document = Document::parse(&change.path, change.text(), self.shape.syntax)?;
        for table @ TablePlan { at, .. } in &self.tables {
            let before = document.table(&Place::keys_of(at, self.shape))?;
            let project = project_of(at);
            for step in table.changes() {
                let new = step.value.as_ref();
                let own = &Mask::including_short(&step.secrets);
                let known = if step.displaces { known } else { own };
                let is_loose =
                    step.has_loose_secrets || step.displaces && loose.contains(&step.name);
                let old = before.get(&step.name).map(|old| match is_loose {
                    true => redactor.apply(
                        old,
                        known,
                        Caution::Unlike(&new.into_iter().flat_map(texts).collect()),
                    ),
                    false => redactor.apply(old, known, Caution::Tables),
                });
                let new = new.map(|new| redactor.apply(new, own, Caution::Tables));
                diff += &format!("@@ {}{project} @@\n", step.name.escape_debug());
                compare("", old.as_ref(), new.as_ref(), &mut diff);
            }
        }
        Ok(diff)
    }

    pub(super) fn document_after(&self) -> Result<Document<'_>> {
        let change = self.change();
        Document::parse(
            &change.path,
            change.after.as_deref().unwrap_or_default(),
            self.shape.syntax,
        )
    }
}

/// For a local scope, the words that say whose it is.
fn project_of(at: &At) -> String {
    match at.as_deref() {
        Some([_, folder, _, ..]) => {
            format!(" for {}", Path::new(folder).file_name().unwrap_or(folder.as_ref()).display())
        }
        _ => String::new(),
    }
}

/// One line for each value under `key`, and two where it changes.
fn compare(key: &str, old: Option<&Value>, new: Option<&Value>, diff: &mut String) {
    let tables = [old, new].into_iter().flatten().map(Value::as_object).collect::<Option<Vec<_>>>();
    if let Some(tables) = tables {
        let (first, rest) = (tables[0], tables[1..].iter().flat_map(|table| table.keys()));
        for field in first.keys().chain(rest.filter(|field| !first.contains_key(*field))) {
            let [old, new] = [old, new].map(|entry| entry?.get(field));
            let dot = if key.is_empty() { "" } else { "." };
            compare(&format!("{key}{dot}{}", field.escape_debug()), old, new, diff);
        }
        return;
    }
    let lines = if old == new { &[(' ', old)][..] } else { &[('-', old), ('+', new)] };
    for (sign, value) in lines {
        diff.extend(value.map(|value| format!("{sign}{key}: {value}\n")));
    }
}

/// The servers with a variable outside their env and headers. An entry of such a name that we have
/// no record of may hold an earlier value there.
fn with_loose_variables(config: &Config) -> Vec<String> {
    let mut names = Vec::new();
    for name in config.server_names() {
        for mut server in
            config.variants(name).filter_map(|agent| config.unexpanded(name, agent).ok())
        {
            server.each_value(|field, _, value| {
                if !matches!(field, Field::Env | Field::Header)
                    && !template::variables(value).all(secret::is_plain_variable)
                {
                    names.push(name.to_owned());
                }
            });
        }
    }
    names
}
