//! A rename changes several files: the user's, a team's and the record. It is written down first,
//! so that the next run can finish one that was interrupted.

use std::fmt;
use std::path::{Path, PathBuf};

use compile::record::{Record, SetAside};
use compile::store::{Store, real_path};
use config::{Config, files, paths};
use serde::{Deserialize, Serialize};

use super::draft::Draft;
use super::relocate::ProjectMove;
use super::rename::ServerRename;
use crate::Result;

/// Each step of one may be taken twice.
#[derive(Serialize, Deserialize)]
pub enum Rename {
    Server(ServerRename),
    Project(ProjectMove),
}

/// Takes the right to write, and finishes an interrupted rename. Gives the words for that too.
pub fn lock() -> Result<(Store, Option<String>)> {
    let store = Store::lock()?;
    let Some(text) = files::read_if_present(&journal()?)? else { return Ok((store, None)) };
    let Ok((config, rename)) = serde_json::from_str::<(PathBuf, Rename)>(&text) else {
        return Err(format!("{} is damaged; delete it", journal()?.display()).into());
    };
    let mut draft = Draft::open_in(&config, rename.folder())?;
    if !rename.has_begun(&mut draft)? {
        std::fs::remove_file(journal()?)?;
        return Ok((store, None));
    }
    let said = format!("finished the interrupted {rename}");
    rename.edit(&mut draft)?;
    draft.finish()?;
    draft.apply(&store, |_, _| {})?;
    Ok((store, Some(said)))
}

impl Rename {
    /// Changes the draft's texts, and leaves the rest for when it is applied.
    pub fn edit(self, draft: &mut Draft) -> Result<()> {
        match &self {
            Rename::Server(server) => server.edit(draft)?,
            Rename::Project(project) => project.edit(draft)?,
        }
        draft.rename = Some(self);
        Ok(())
    }

    pub fn begin(&self, config: &Config) -> Result<()> {
        let text =
            serde_json::to_vec(&(real_path(config.path())?, self)).map_err(|it| it.to_string())?;
        Ok(files::write_private(&journal()?, &text)?)
    }

    /// For when the config has been written.
    pub fn end(&self, config: &Config) -> Result<()> {
        match self {
            Rename::Server(server) => server.move_files(config)?,
            Rename::Project(ProjectMove { old, new }) => {
                config::trust::relocate(old, new)?;
                packages::move_project(config, old, new)?;
                sandbox::move_homes(old, new)?;
            }
        }
        let (mut record, mut set_aside) = (Record::load()?, SetAside::load()?);
        let before = (record.clone(), set_aside.clone());
        match self {
            Rename::Server(server) => server.follow(config, &mut record, &mut set_aside)?,
            Rename::Project(project) => project.follow(&mut record, &mut set_aside),
        }
        set_aside.save_over(&before.1)?;
        if record != before.0 {
            record.save()?;
        }
        Ok(std::fs::remove_file(journal()?)?)
    }

    fn has_begun(&self, draft: &mut Draft) -> Result<bool> {
        match self {
            Rename::Server(server) => server.has_new_name(draft),
            Rename::Project(project) => {
                Ok(draft.config.in_project(&project.old, None)?.project_key().is_none())
            }
        }
    }

    fn folder(&self) -> &Path {
        match self {
            Rename::Server(server) => server.section.root().unwrap_or(Path::new("/")),
            Rename::Project(project) => &project.new,
        }
    }
}

impl fmt::Display for Rename {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Rename::Server(ServerRename { old, new, .. }) => {
                write!(out, "rename of '{old}' to '{new}'")
            }
            Rename::Project(ProjectMove { old, .. }) => {
                write!(out, "move of {}", compile::shown(old))
            }
        }
    }
}

fn journal() -> Result<PathBuf> {
    Ok(paths::state_dir()?.join("renaming.json"))
}
