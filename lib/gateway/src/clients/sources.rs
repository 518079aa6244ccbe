//! Keeps a client's name from moving to another server when the file that defined it vanishes.
//!
//! A checkout or a removed worktree can take a team's `db` away, and leave the user's own `db`. A new
//! client gets that one. One that is running meant the other.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use config::{Config, Layer};
use mcp::sync::Lock;

use super::endpoint::Endpoint;

/// Of one client, for each of its servers that a project has had a say in. Clones share them.
#[derive(Clone, Default)]
pub struct Sources(Arc<Mutex<HashMap<Endpoint, DefinedBy>>>);

enum DefinedBy {
    TeamFile(PathBuf),
    /// An entry of the user's `[projects]`, which holds while the client's folder exists.
    Folder(PathBuf),
}

impl Sources {
    /// Notes what defines the endpoint's server now. Fails while what did before is missing.
    pub fn follow(&self, endpoint: &Endpoint, config: &Config) -> Result<(), String> {
        let (name, mut sources) = (&endpoint.name, self.0.locked());
        let gone = |path: &PathBuf| {
            format!("{} is gone; restore it, or restart the agent to do without", path.display())
        };
        let obstacle = match sources.get(endpoint) {
            Some(DefinedBy::TeamFile(file)) if config.team_path() != Some(file) => Some(gone(file)),
            Some(DefinedBy::TeamFile(_)) => config.untrusted(),
            Some(DefinedBy::Folder(folder)) if !folder.is_dir() => Some(gone(folder)),
            Some(DefinedBy::Folder(_)) | None => None,
        };
        if let Some(obstacle) = obstacle {
            return Err(format!("'{name}' is refused: {obstacle}"));
        }
        let is_teams = config.defining_layer(name) != Some(Layer::Local)
            && config.untrusted().is_none()
            && config.names_in(Layer::Team).any(|it| it == name);
        let source = match config.layer(name) {
            _ if is_teams => config.team_path().map(|file| DefinedBy::TeamFile(file.into())),
            Some(Layer::Local) => endpoint.project.clone().map(DefinedBy::Folder),
            _ => None,
        };
        match source {
            Some(source) => sources.insert(endpoint.clone(), source),
            None => sources.remove(endpoint),
        };
        Ok(())
    }
}
