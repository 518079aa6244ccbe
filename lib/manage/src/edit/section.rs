//! The places in the config where servers stand.

use std::path::{Path, PathBuf};

use config::{Config, Layer, TEAM_FILE, files};
use serde::{Deserialize, Serialize};

use crate::Result;

/// A table of servers in the config.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Section {
    User,
    /// These two have the project's root.
    Team(PathBuf),
    Local(PathBuf),
}

impl Section {
    pub fn of(layer: Layer, config: &Config) -> Result<Section> {
        let root = || {
            config.folder().map(Path::to_owned).ok_or_else(|| {
                format!("--scope {layer} needs a project, and this folder is none; run it in one")
            })
        };
        Ok(match layer {
            Layer::User => Section::User,
            Layer::Team => Section::Team(root()?),
            Layer::Local => Section::Local(root()?),
        })
    }

    pub fn layer(&self) -> Layer {
        match self {
            Section::User => Layer::User,
            Section::Team(_) => Layer::Team,
            Section::Local(_) => Layer::Local,
        }
    }

    pub fn root(&self) -> Option<&Path> {
        match self {
            Section::User => None,
            Section::Team(root) | Section::Local(root) => Some(root),
        }
    }

    /// The config as this table's servers see it, with a team's file as though it were trusted.
    pub fn view(&self, config: &Config) -> Result<Config> {
        let Some(root) = self.root() else { return Ok(config.without_project()) };
        let team = files::read_if_present(&root.join(TEAM_FILE))?;
        let view = config.in_project(root, team.as_deref())?;
        match self {
            Section::Team(_) => view.without_local().as_if_trusted(),
            _ => Ok(view),
        }
    }
}
