//! Finds the project that a folder belongs to. Every program does it here, and without git.

use std::fs;
use std::path::{Path, PathBuf};

use crate::{files, paths};

/// The team's servers, in a project's root.
pub const TEAM_FILE: &str = ".twmcp.toml";
pub const OUTSIDE: &str = "a project's file can name nothing outside the project";

/// The nearest folder upward that has a team's file, is named, or is the top of a work tree.
/// `folder` is a real path.
pub fn root(folder: &Path, is_named: impl Fn(&Path) -> bool) -> Option<&Path> {
    let is_root = |it: &&Path| it.join(TEAM_FILE).is_file() || is_named(it) || is_work_tree(it);
    folder.ancestors().filter(is_root).find(|it| *it == folder || !holds_everything(it))
}

/// The home folder and `/` are above folders that have nothing to do with each other.
pub fn holds_everything(folder: &Path) -> bool {
    let home = paths::home().and_then(|home| files::real_path(&home));
    folder.parent().is_none() || home.is_ok_and(|home| home == folder)
}

/// Whether `path` is in the project, wherever its `..` and symlinks lead.
pub fn is_inside(root: &Path, path: &Path) -> bool {
    files::real_path(path).is_ok_and(|real| real.starts_with(root))
}

/// The top of the git work tree that holds `path`.
pub fn git_root(path: &Path) -> Option<&Path> {
    path.ancestors().find(|folder| has_git(folder))
}

/// The top of the Jujutsu workspace that holds `path`, unless git has a work tree there too.
pub fn jujutsu_root(path: &Path) -> Option<&Path> {
    path.ancestors().find(|folder| is_work_tree(folder)).filter(|top| !has_git(top))
}

fn is_work_tree(folder: &Path) -> bool {
    has_git(folder) || folder.join(".jj").is_dir()
}

fn has_git(folder: &Path) -> bool {
    folder.join(".git").is_file() || folder.join(".git/HEAD").exists()
}

/// The one path that stands for a project's root in all of its worktrees: the same folder in the
/// main checkout, or for a bare repository below that. Nothing need exist there.
pub fn repository(root: &Path) -> PathBuf {
    match linked_worktree(root) {
        Some((git_dir, rest)) => joined(&checkout_of(&git_dir).unwrap_or(git_dir), rest),
        None => root.into(),
    }
}

/// For a folder in a linked worktree, the same folder in the main checkout, if there is one.
pub fn main_checkout(folder: &Path) -> Option<PathBuf> {
    let (git_dir, rest) = linked_worktree(folder)?;
    Some(joined(&checkout_of(&git_dir)?, rest))
}

/// The folder in which git keeps the whole repository, and `folder` from the worktree's top.
fn linked_worktree(folder: &Path) -> Option<(PathBuf, &Path)> {
    let top = git_root(folder)?;
    Some((Worktree::at(top)?.git_dir, folder.strip_prefix(top).ok()?))
}

/// A linked worktree, by real paths.
pub struct Worktree {
    /// The folder in which git keeps the whole repository.
    pub git_dir: PathBuf,
    /// The folder in there that vouches for this worktree.
    pub records: PathBuf,
}

impl Worktree {
    /// `top` is a real path.
    pub fn at(top: &Path) -> Option<Worktree> {
        let follow = |file: &Path| {
            // Reading a pipe would never end.
            let text = fs::read_to_string(Some(file).filter(|file| file.is_file())?).ok()?;
            let target = text.trim().trim_start_matches("gitdir: ");
            files::real_path(&file.parent()?.join(target)).ok()
        };
        let link = top.join(".git");
        let records = follow(&link)?;
        let git_dir = records.parent().filter(|it| it.ends_with("worktrees"))?.parent()?.to_owned();
        // Any download can claim to be a worktree, so the repository must say so too. The download
        // may bring records of its own, which count only inside a folder that is git's.
        let is_confirmed =
            follow(&records.join("gitdir"))? == link && git_dir.join("HEAD").is_file();
        is_confirmed.then_some(Worktree { git_dir, records })
    }
}

fn checkout_of(git_dir: &Path) -> Option<PathBuf> {
    git_dir.parent().filter(|_| git_dir.ends_with(".git")).map(PathBuf::from)
}

/// Unlike `join`, adds no slash for an empty `rest`.
fn joined(base: &Path, rest: &Path) -> PathBuf {
    base.components().chain(rest.components()).collect()
}
