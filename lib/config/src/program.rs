//! The search of `PATH`, and the folders of it that are worth storing.

use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use crate::{Process, files, paths, sys};

/// The folders that `wmcp` searches after those of its own `PATH`.
pub const STORED_PATH: &str = "WMCP_PATH";

/// The file that a shell in `folder` would run. Without a `search_path`, our own `PATH` counts.
pub fn find(command: &str, search_path: Option<&OsStr>, folder: &Path) -> Option<PathBuf> {
    if command.contains(std::path::is_separator) {
        return executable(folder.join(paths::untilde(command)));
    }
    let search_path = search_path.map(OsStr::to_owned).or_else(|| env::var_os("PATH"))?;
    let mut folders = env::split_paths(&search_path).filter(|it| !it.as_os_str().is_empty());
    folders.find_map(|it| executable(folder.join(it).join(command)))
}

/// Each program of this name in `folders`. A relative folder would be a project's, and must not
/// choose what runs outside a sandbox or installs a package.
pub fn installed(
    name: &str,
    folders: impl Iterator<Item = PathBuf>,
) -> impl Iterator<Item = PathBuf> {
    folders.filter(|it| it.is_absolute()).filter_map(move |it| executable(it.join(name)))
}

fn executable(path: PathBuf) -> Option<PathBuf> {
    let endings: &[&str] = if cfg!(windows) { &["exe", "cmd", "bat", ""] } else { &[""] };
    endings.iter().map(|it| path.with_added_extension(it)).find(|it| files::is_executable(it))
}

impl Process {
    /// Where it runs. A relative `cwd` is below `base`.
    pub fn folder(&self, base: &Path) -> PathBuf {
        base.join(self.cwd.as_deref().unwrap_or_default())
    }

    /// The file that its command names when it runs in `folder`.
    pub fn program(&self, folder: &Path) -> Option<PathBuf> {
        let own = self.env.iter().rfind(|(name, _)| name == "PATH");
        find(&self.command, own.map(|(_, it)| it.as_ref()), folder)
    }
}

/// Adds the folders of [`STORED_PATH`] to our `PATH`. Call it before any thread is started.
pub fn add_stored_path() {
    let Some(stored) = env::var_os(STORED_PATH) else { return };
    let own = env::var_os("PATH").filter(|it| !it.is_empty());
    let mut folders = Vec::from_iter(own.iter().flat_map(env::split_paths));
    let added = Vec::from_iter(env::split_paths(&stored).filter(|it| !folders.contains(it)));
    folders.extend(added);
    if let Ok(joined) = env::join_paths(folders) {
        sys::set_variable_at_start("PATH", &joined);
    }
}

/// The folders of a search path that would serve in any project and after this shell has ended.
pub fn lasting_folders(search_path: &OsStr, projects: &[PathBuf]) -> Vec<PathBuf> {
    let mut folders = Vec::new();
    for folder in env::split_paths(search_path).filter(|it| it.is_absolute()) {
        let Ok(real) = sys::canonicalize(&folder) else { continue };
        // A version manager such as fnm gives each shell a link to the version that it uses.
        let folder = if is_of_one_shell(&folder) { real.clone() } else { folder };
        let is_in = |root: &PathBuf| real.starts_with(root) && !crate::holds_everything(root);
        let is_local =
            projects.iter().any(is_in) || is_of_one_shell(&folder) || is_activated(&real);
        if !is_local && !folders.contains(&folder) {
            folders.push(folder);
        }
    }
    folders
}

fn is_of_one_shell(folder: &Path) -> bool {
    let home = paths::home().unwrap_or_default();
    let passing = [Some(env::temp_dir()), paths::from_variable("XDG_RUNTIME_DIR")];
    passing.iter().flatten().any(|it| folder.starts_with(it) && !home.starts_with(it))
        || folder.iter().any(|name| name == "fnm_multishells")
}

/// Whether it is a virtualenv's, a named conda environment's, or one that `npm run` adds.
fn is_activated(folder: &Path) -> bool {
    let has = |name| folder.with_file_name(name).exists();
    let is_named = folder.ancestors().nth(2).is_some_and(|it| it.ends_with("envs"));
    has("pyvenv.cfg") || is_named && has("conda-meta") || folder.ends_with("node_modules/.bin")
}
