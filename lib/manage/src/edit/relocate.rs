//! `move`: a project's servers follow its folder.

use std::collections::BTreeSet;
use std::path::{MAIN_SEPARATOR, Path, PathBuf};

use compile::record::{Record, SetAside, Table};
use compile::shown;
use compile::store::real_path;
use config::text::shell_word;
use config::{Config, Layer};
use serde::{Deserialize, Serialize};

use super::journal::Rename;
use super::{Draft, Section};
use crate::Result;

#[derive(Serialize, Deserialize)]
pub struct ProjectMove {
    pub old: PathBuf,
    pub new: PathBuf,
}

/// A project whose folder is gone, while the current one is new to twmcp.
pub struct Missing {
    /// Whether this folder has its name, or the files that twmcp wrote there.
    pub is_likely_this: bool,
    pub message: String,
    pub fix: String,
}

pub fn missing_projects(config: &Config) -> Result<Vec<Missing>> {
    let Some(here) = config.project().filter(|_| config.project_key().is_none()) else {
        return Ok(Vec::new());
    };
    let (record, mut missing) = (Record::load()?, Vec::new());
    for root in gone(config, &record)? {
        let written = record.files.iter().filter(|(_, file)| file.entries().next().is_some());
        let files = written.filter_map(|(path, _)| path.strip_prefix(&root).ok());
        let files = Vec::from_iter(files.map(|path| here.join(path)));
        let is_likely_this = root.file_name() == here.file_name()
            || !files.is_empty()
                && files.iter().all(|it| it.exists() && !record.files.contains_key(it));
        let there = config.in_project(&root, None)?;
        let own = Vec::from_iter(there.names_in(Layer::Local)).join("', '");
        // Nothing is lost with a clone that had no entry under `[projects]`.
        if there.project_key().is_some() || is_likely_this && config::repository(here) == here {
            let with = if own.is_empty() { String::new() } else { format!(", with '{own}',") };
            missing.push(Missing {
                is_likely_this,
                message: format!(
                    "the project {}{with} is no longer there, and may have moved here",
                    shown(&root)
                ),
                fix: format!("twmcp move {}", shell_word(&root.to_string_lossy())),
            });
        }
    }
    Ok(missing)
}

fn gone(config: &Config, record: &Record) -> Result<BTreeSet<PathBuf>> {
    let own = real_path(config.path())?;
    let compiled = record.claims_of(&own).filter_map(|(.., claim)| claim.asked.folder.clone());
    Ok(config.known_projects().into_iter().chain(compiled).filter(|root| !root.exists()).collect())
}

/// Gives the current project what the one at `old` had.
pub fn relocate(draft: &mut Draft, old: &Path) -> Result<()> {
    let config = &draft.config;
    let new = config::repository(
        config.project().ok_or("run this in the project's new folder".to_owned())?,
    );
    let old = real_path(old)?;
    if old.exists() {
        Err(format!("{} is still there; move the folder first", shown(&old)))?;
    }
    if !gone(config, &Record::load()?)?.contains(&old) {
        Err(format!(
            "twmcp knows no project {}; `twmcp doctor` names those that are gone",
            shown(&old)
        ))?;
    }
    if let Some(key) = config.project_key()
        && config.in_project(&old, None)?.project_key().is_some()
    {
        Err(format!("the config has an entry for {key} too; join the two with `twmcp edit`"))?;
    }
    Rename::Project(ProjectMove { old, new }).edit(draft)
}

impl ProjectMove {
    pub fn edit(&self, draft: &mut Draft) -> Result<()> {
        let ([.., old], [.., new]) =
            (&draft.keys(Some(&self.old))?[..], &draft.keys(Some(&self.new))?[..])
        else {
            return Ok(());
        };
        draft.rename_key(&Section::User, &["projects".into()], old, new)
    }

    /// The project's own files have moved. A table for it in a user's file has not: a sync fills
    /// the new one, and clears the old.
    pub fn follow(&self, record: &mut Record, set_aside: &mut SetAside) {
        let spelled = |path: &Path| path.to_string_lossy().replace(MAIN_SEPARATOR, "/");
        for (path, mut file) in std::mem::take(&mut record.files) {
            let new_path = self.moved(&path);
            for (at, table) in file.tables.clone() {
                let is_local = |key: &String| *key == spelled(&self.old);
                let respelled =
                    |key: &String| if is_local(key) { spelled(&self.new) } else { key.clone() };
                let new_at = at.as_ref().map(|keys| keys.iter().map(respelled).collect());
                if (&new_path, &new_at) == (&path, &at) {
                    continue;
                }
                set_aside.set(&new_path, &new_at, set_aside.get(&path, &at));
                let Table { claims, adopted, .. } = table;
                let table = file.tables.entry(new_at).or_insert(Table {
                    claims,
                    adopted,
                    ..Table::default()
                });
                for folder in table.claims.iter_mut().filter_map(|it| it.asked.folder.as_mut()) {
                    *folder = self.moved(folder);
                }
            }
            // What the file held before the move counts over a compile since.
            if new_path != path || !record.files.contains_key(&path) {
                record.files.insert(new_path, file);
            }
        }
    }

    fn moved(&self, path: &Path) -> PathBuf {
        path.strip_prefix(&self.old)
            .map_or(path.into(), |rest| self.new.components().chain(rest.components()).collect())
    }
}
