//! Which versions of a team's files the user has read and accepted.
//!
//! Each repository has a file in the state folder, with its path from the second line on. The
//! first line has a word for each accepted version, its hash, and a word `HASH:NAME` for each of
//! the user's general variables which that version may read.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use ring::digest::{SHA256, digest};

use crate::{TEAM_FILE, files, paths, repository, text};

/// What the user has accepted in one project, in any of its worktrees.
pub struct Trust(BTreeSet<String>);

/// One content of one of a team's files.
pub struct Version {
    hash: String,
    /// The names that the user's general dotenv file and commands may give it.
    pub variables: BTreeSet<String>,
    /// The hash of a version whose acceptance ends with this one's.
    replaces: Option<String>,
}

impl Version {
    /// `file` is its path below the project's root.
    pub fn new(file: &str, text: &str) -> Version {
        // Git may check one file out with either line end.
        let plain = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        // No text holds a NUL, so none that was accepted as one file counts as another.
        let hash = hash(&if file == TEAM_FILE { plain } else { format!("{file}\0{plain}") });
        Version { hash, variables: BTreeSet::new(), replaces: None }
    }

    pub fn replacing(self, other: Version) -> Version {
        Version { replaces: Some(other.hash), ..self }
    }

    fn words(&self) -> impl Iterator<Item = String> {
        let variables = self.variables.iter().map(|name| format!("{}:{name}", self.hash));
        variables.chain([self.hash.clone()])
    }
}

impl Trust {
    pub fn of(root: &Path) -> Trust {
        Trust(locations(root).iter().flat_map(|file| words_in(file)).collect())
    }

    /// Whether it was accepted, with at least its variables.
    pub fn covers(&self, version: &Version) -> bool {
        version.words().all(|word| self.0.contains(&word))
    }

    /// The general variables that it was accepted with.
    pub fn variables(&self, version: &Version) -> BTreeSet<String> {
        let names =
            self.0.iter().filter_map(|it| it.strip_prefix(&version.hash)?.strip_prefix(':'));
        names.map(str::to_owned).collect()
    }
}

/// Adds to what is accepted in all worktrees. Earlier versions stay, for the branches that have them.
pub fn accept(root: &Path, versions: &[Version]) -> io::Result<()> {
    let (_lock, repository) = (lock()?, repository(root));
    let mut words = words_in(&location(&repository)?);
    let outdated = versions.iter().flat_map(|it| it.replaces.iter().chain([&it.hash]));
    words.retain(|word| !outdated.clone().any(|hash| word.starts_with(hash)));
    words.extend(versions.iter().flat_map(Version::words));
    write(&repository, &words)?;
    // So that `projects` lists the worktree too.
    if location(root)?.exists() { Ok(()) } else { write(root, &[]) }
}

/// Ends the trust in every version and worktree.
pub fn revoke(root: &Path) -> io::Result<()> {
    let (_lock, whole) = (lock()?, repository(root));
    projects().iter().filter(|it| repository(it) == whole).try_for_each(|it| write(it, &[]))
}

/// For a project that has moved. What the user has already decided in the new place stands.
pub fn relocate(old: &Path, new: &Path) -> io::Result<()> {
    let (_lock, from) = (lock()?, location(old)?);
    if !from.exists() {
        return Ok(());
    }
    if !location(new)?.exists() {
        write(new, &words_in(&from))?;
    }
    fs::remove_file(&from).map_err(files::failed("remove", &from))
}

/// The projects whose file was accepted at some time.
pub fn projects() -> Vec<PathBuf> {
    let entries = folder().and_then(fs::read_dir).into_iter().flatten().flatten();
    let root = |entry: fs::DirEntry| {
        Some(PathBuf::from(fs::read_to_string(entry.path()).ok()?.split_once('\n')?.1))
    };
    let mut roots = Vec::from_iter(entries.filter_map(root));
    roots.sort();
    roots
}

/// The files that may hold a project's trust. Version 0.2.0 kept it for a linked worktree alone.
pub(crate) fn locations(root: &Path) -> BTreeSet<PathBuf> {
    [root, &repository(root)].into_iter().flat_map(location).collect()
}

fn words_in(file: &Path) -> Vec<String> {
    let stored = fs::read_to_string(file).unwrap_or_default();
    stored.lines().take(1).flat_map(str::split_whitespace).map(str::to_owned).collect()
}

fn write(root: &Path, words: &[String]) -> io::Result<()> {
    let text = format!("{}\n{}", words.join(" "), root.display());
    files::write_private(&location(root)?, text.as_bytes())
}

fn lock() -> io::Result<fs::File> {
    files::lock(&files::prepare_state_dir()?.join("trusted.lock"))
}

fn hash(text: &str) -> String {
    text::hex(digest(&SHA256, text.as_bytes()).as_ref())
}

fn location(root: &Path) -> io::Result<PathBuf> {
    Ok(folder()?.join(hash(&root.to_string_lossy())))
}

fn folder() -> io::Result<PathBuf> {
    Ok(paths::state_dir()?.join("trusted"))
}
