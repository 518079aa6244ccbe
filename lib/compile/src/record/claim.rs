//! What one agent wants in one table, with all that it takes to repeat the compile.

use std::path::PathBuf;

use agents::Kind;
use config::{Secrets, Via};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize, Clone, PartialEq)]
pub struct Claim {
    pub agent: String,
    /// The real path of the user's file.
    pub config: PathBuf,
    pub asked: Asked,
    /// What that came to.
    pub servers: Vec<String>,
}

#[derive(Serialize, Deserialize, Clone, PartialEq)]
pub struct Asked {
    pub selector: Selector,
    /// These two are the flags. Without one, the config decides each time.
    pub via: Option<Via>,
    pub secrets: Option<Secrets>,
    /// The gateway's.
    pub port: Option<u16>,
    pub layers: Layers,
    pub kind: Kind,
    /// Whether the file is only a second one of the agent's.
    pub is_companion: bool,
    /// Where the project's layers are seen from.
    pub folder: Option<PathBuf>,
    /// If that is in a linked worktree, what stands for the repository.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub worktree_of: Option<PathBuf>,
    /// Whether the agent is on the Windows side.
    pub windows: bool,
}

#[derive(Serialize, Deserialize, Clone, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Selector {
    All,
    Names(Vec<String>),
    Profile(String),
    /// No compile yet: these are the entries that an import found.
    Adopted(Vec<String>),
}

/// Which of the config's servers a table is for.
#[derive(Serialize, Deserialize, Clone, Copy, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Layers {
    User,
    Project,
    All,
}

impl Asked {
    /// With no flags, for the layers that such a table usually has.
    pub fn plain(selector: Selector, kind: Kind, folder: Option<PathBuf>, windows: bool) -> Asked {
        let layers = if kind == Kind::User { Layers::User } else { Layers::Project };
        let (via, secrets, port, is_companion, worktree_of) = Default::default();
        Asked {
            selector,
            via,
            secrets,
            port,
            layers,
            kind,
            is_companion,
            folder,
            worktree_of,
            windows,
        }
    }

    /// Whether its folder was a worktree, and has gone while its repository is there.
    pub fn is_of_deleted_worktree(&self) -> bool {
        let folders = self.worktree_of.as_ref().zip(self.folder.as_ref());
        folders.is_some_and(|(repository, folder)| repository.exists() && !folder.exists())
    }

    pub fn is_adopted(&self) -> bool {
        matches!(self.selector, Selector::Adopted(_))
    }
}
