//! Finds an agent's files.

use std::fs;
use std::path::{Path, PathBuf};

use config::{files, paths};

use super::row::{Place, Row};
use super::table::ROWS;
use crate::Result;

/// The system whose agents are meant: this one, or Windows as seen from WSL.
///
/// A folder in the table starts with one of these:
///
/// | Start | Meaning |
/// |---|---|
/// | `~` | the home folder |
/// | `<app>`, `<local>`, `<xdg>` | the system's folders for settings |
/// | `<config>` | `<xdg>` on Linux, and `~/.config` elsewhere |
/// | `$NAME` | what that variable names; when it is set, nothing else is tried |
/// | `@FILE` | likewise, what that file in the home folder names |
///
/// A last `*` stands for the rest of an existing folder's name.
#[derive(Clone)]
pub struct Side {
    home: PathBuf,
    os: &'static str,
    /// Whether this process's variables are the agents' too.
    local: bool,
}

impl Side {
    pub fn local() -> Result<Side> {
        Ok(Side { home: paths::home()?, os: std::env::consts::OS, local: true })
    }

    pub fn windows(home: PathBuf) -> Side {
        Side { home, os: "windows", local: false }
    }

    pub fn is_local(&self) -> bool {
        self.local
    }

    /// The user files that the agent may have; the one to write comes first.
    pub fn user_files(&self, row: &Row) -> Vec<PathBuf> {
        let mut places = self.places(row);
        places.sort_by_cached_key(|(folder, file)| {
            if file.exists() { 0 } else { 1 + usize::from(!folder.exists()) }
        });
        places.into_iter().map(|(_, file)| file).collect()
    }

    pub fn is_installed(&self, row: &Row) -> bool {
        if let Some(folder) = row.found_by {
            return self.folder(folder).is_some_and(|folder| folder.is_dir());
        }
        self.places(row).iter().any(|(folder, file)| {
            file.exists()
                || *folder != self.home && folder.is_dir() && !self.holds_only_others(row, folder)
        })
    }

    /// Whether `folder` is there only because another agent keeps its own inside.
    fn holds_only_others(&self, row: &Row, folder: &Path) -> bool {
        let nests = |(theirs, _): &Place| {
            row.user.iter().any(|(ours, _)| {
                *ours != "~" && Path::new(theirs).parent() == Some(Path::new(ours))
            })
        };
        let others: Vec<_> = ROWS.iter().filter(|other| other.user.iter().any(nests)).collect();
        if others.is_empty() {
            return false;
        }
        let theirs: Vec<_> = others.iter().flat_map(|other| self.places(other)).collect();
        let inside: Vec<_> = fs::read_dir(folder).into_iter().flatten().flatten().collect();
        !inside.is_empty()
            && inside.iter().all(|it| theirs.iter().any(|(own, _)| *own == it.path()))
    }

    fn places(&self, row: &Row) -> Vec<(PathBuf, PathBuf)> {
        let table =
            if self.os == "windows" && !row.windows.is_empty() { row.windows } else { row.user };
        let mut found: Vec<_> =
            table.iter().filter_map(|it| Some((it, self.folder(it.0)?))).collect();
        if let Some(&(&(moved, _), _)) =
            found.first().filter(|(it, _)| it.0.starts_with(['$', '@']))
        {
            found.retain(|(place, _)| place.0 == moved);
        }
        found.into_iter().map(|((_, file), folder)| (folder.clone(), join(folder, file))).collect()
    }

    pub(crate) fn folder(&self, spelled: &str) -> Option<PathBuf> {
        let (start, rest) = spelled.split_once('/').unwrap_or((spelled, ""));
        let system = |variable, usual| {
            let moved = paths::from_variable(variable).filter(|_| self.local);
            moved.unwrap_or_else(|| join(self.home.clone(), usual))
        };
        let base = match (start, self.os) {
            ("~", _) => self.home.clone(),
            ("<local>", _) => system("LOCALAPPDATA", "AppData/Local"),
            ("<app>", "windows") => system("APPDATA", "AppData/Roaming"),
            ("<app>", "macos") => self.home.join("Library/Application Support"),
            ("<config>", "macos" | "windows") => self.home.join(".config"),
            ("<app>" | "<xdg>" | "<config>", _) => system("XDG_CONFIG_HOME", ".config"),
            _ if !self.local => return None,
            _ => {
                let named = match start.strip_prefix('@') {
                    Some(pointer) => files::read_text(&self.home.join(pointer)).ok()?.trim().into(),
                    None => std::env::var(&start[1..]).ok()?,
                };
                std::path::absolute(paths::untilde(&named)).ok()?
            }
        };
        let Some(stem) = rest.strip_suffix('*') else { return Some(join(base, rest)) };
        let (parent, prefix) = stem.rsplit_once('/')?;
        let entries = fs::read_dir(join(base, parent)).ok()?.flatten();
        entries
            .filter(|it| it.file_name().to_string_lossy().starts_with(prefix))
            .map(|it| it.path())
            .min()
    }
}

/// The files that the agent may have in a project's folder; the one to write comes first.
pub fn project_files(row: &Row, folder: &Path) -> Vec<PathBuf> {
    let mut found: Vec<_> = row.project.iter().map(|name| join(folder.into(), name)).collect();
    found.sort_by_cached_key(|file| usize::from(!file.exists()));
    found
}

/// Joins with the system's own separator.
fn join(mut base: PathBuf, rest: &str) -> PathBuf {
    base.extend(rest.split_terminator('/'));
    base
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn user_files_follow_the_operating_system() {
        for (os, agent, expected) in [
            ("linux", "claude-desktop", ".config/Claude/claude_desktop_config.json"),
            (
                "macos",
                "claude-desktop",
                "Library/Application Support/Claude/claude_desktop_config.json",
            ),
            ("windows", "claude-desktop", "AppData/Roaming/Claude/claude_desktop_config.json"),
            ("macos", "intellij", ".config/github-copilot/intellij/mcp.json"),
            ("windows", "intellij", "AppData/Local/github-copilot/intellij/mcp.json"),
            ("macos", "zed", ".config/zed/settings.json"),
            ("windows", "amp", ".config/amp/settings.json"),
            ("windows", "goose", "AppData/Roaming/Block/goose/config/config.yaml"),
            ("windows", "hermes", "AppData/Local/hermes/config.yaml"),
            ("macos", "vscode", "Library/Application Support/Code/User/mcp.json"),
        ] {
            let side = Side { home: "/nobody".into(), os, local: false };
            let row = ROWS.iter().find(|row| row.name == agent).unwrap();
            assert_eq!(side.user_files(row)[0], Path::new("/nobody").join(expected));
        }
    }
}
