//! From the paths in `read` and `write` to the real files that they grant.

use std::path::{Path, PathBuf};

use crate::path::{self, Followed};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    Read,
    Write,
}

/// Where a server runs.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    /// Its working folder.
    pub folder: &'a Path,
    /// Its project's root.
    pub project: Option<&'a Path>,
}

pub struct Grant {
    /// Absolute, and otherwise as it was written.
    pub named: PathBuf,
    pub path: Followed,
    pub access: Access,
}

pub struct Grants {
    pub list: Vec<Grant>,
    /// Folders whose content the server or a repository may have chosen.
    pub untrusted: Vec<PathBuf>,
}

impl Grants {
    /// `place` holds real paths.
    pub fn resolve(written: &config::Sandbox, place: Place) -> Result<Grants, String> {
        let base = place.project.unwrap_or(place.folder);
        let is_too_wide = config::holds_everything(base);
        let mut list = Vec::new();
        for (paths, access) in [(&written.read, Access::Read), (&written.write, Access::Write)] {
            for written in paths {
                let named = config::paths::untilde(written);
                if named.is_relative() && is_too_wide {
                    return Err(format!(
                        "its sandbox grants '{written}' below {}, which is no project; \
                         start it in a project, or grant a full path",
                        base.display()
                    ));
                }
                let named = base.join(named);
                match path::follow(&named) {
                    Some(path) => list.push(Grant { named, path, access }),
                    None if access == Access::Read => {}
                    None => {
                        return Err(format!(
                            "its sandbox lets it write to {}, which does not exist; create it",
                            named.display()
                        ));
                    }
                }
            }
        }

        let writable = list.iter().filter(|grant| grant.access == Access::Write);
        let mut untrusted: Vec<_> = writable.map(|grant| grant.path.real.clone()).collect();
        untrusted.extend((!is_too_wide).then(|| base.to_owned()));
        if let Some(link) = list.iter().find_map(|grant| grant.path.link_out_of(&untrusted)) {
            return Err(format!(
                "its sandbox grants a path through the symlink {}, which leads out to {}; \
                 if you mean that, grant it by its own path",
                link.at.display(),
                link.real.display()
            ));
        }
        let repositories: Vec<_> =
            list.iter().filter_map(|grant| repository_of(grant, &untrusted)).collect();
        list.extend(repositories);
        Ok(Grants { list, untrusted })
    }
}

/// A checkout holds its `.git`, so a linked worktree comes with the repository that it shares.
fn repository_of(grant: &Grant, untrusted: &[PathBuf]) -> Option<Grant> {
    let config::Worktree { git_dir, records } = config::Worktree::at(&grant.path.real)?;
    // Records that the server may have written vouch for nothing.
    if untrusted.iter().any(|folder| records.starts_with(folder)) {
        return None;
    }
    Some(Grant { path: path::follow(&git_dir)?, named: git_dir, access: grant.access })
}
