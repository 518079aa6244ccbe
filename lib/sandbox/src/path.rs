//! Follows a path one name at a time, to learn which symlinks it depends on.

use std::fs;
use std::path::{Component, Path, PathBuf};

/// As in Linux.
const MAX_LINKS: usize = 40;

pub struct Followed {
    pub real: PathBuf,
    pub links: Vec<Link>,
}

pub struct Link {
    /// Its own place, with no symlink before the last name.
    pub at: PathBuf,
    /// Where it ends up.
    pub real: PathBuf,
}

/// `None` if the absolute `path` leads nowhere.
pub fn follow(path: &Path) -> Option<Followed> {
    let mut links = Vec::new();
    let real = walk(PathBuf::new(), path, &mut links, &mut 0)?;
    Some(Followed { real, links })
}

fn walk(mut at: PathBuf, path: &Path, links: &mut Vec<Link>, count: &mut usize) -> Option<PathBuf> {
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => drop(at.pop()),
            name => at.push(name),
        }
        if fs::symlink_metadata(&at).ok()?.is_symlink() {
            *count += 1;
            let target = fs::read_link(&at).ok().filter(|_| *count <= MAX_LINKS)?;
            let real = walk(at.parent()?.into(), &target, links, count)?;
            links.push(Link { at: std::mem::replace(&mut at, real.clone()), real });
        }
    }
    Some(at)
}

impl Followed {
    /// A symlink on the way that stands in one of `folders` and leads out of it.
    pub fn link_out_of(&self, folders: &[PathBuf]) -> Option<&Link> {
        self.links.iter().find(|link| {
            folders.iter().any(|it| link.at.starts_with(it) && !link.real.starts_with(it))
        })
    }
}
