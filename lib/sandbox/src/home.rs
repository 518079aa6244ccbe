//! A server's private home, which lasts: `homes/PROJECT/SERVER` in the state folder.

use std::io;
use std::path::{Component, Path, PathBuf};

use config::{Config, files, hash, paths};

use crate::sys;

const MAX_LABEL_CHARS: usize = 24;

/// The home of one server in one project, or outside all of them. It may not exist yet.
pub fn location(config: &Config, server: &str) -> io::Result<PathBuf> {
    Ok(homes_in(config.project())?.join(home_name(server, config.defining_project(server))))
}

/// A project's server must not get the files of the user's server of the same name.
fn home_name(server: &str, defined_in: Option<&Path>) -> String {
    let owner = if defined_in.is_some() { "project\0" } else { "" };
    folder_name(server, format!("{owner}{server}").as_bytes())
}

/// Every place where a server may have a home. The user's has one in each project.
fn homes_of(server: &str, defined_in: Option<&Path>) -> io::Result<Vec<PathBuf>> {
    let projects = match defined_in {
        Some(_) => vec![homes_in(defined_in)?],
        None => files::children(&all_homes()?).collect(),
    };
    Ok(projects.iter().map(|homes| homes.join(home_name(server, defined_in))).collect())
}

/// A repository's worktrees are one project.
fn homes_in(project: Option<&Path>) -> io::Result<PathBuf> {
    let name = project.map(config::repository).map_or("no-project".into(), |root| {
        let label = root.file_name().unwrap_or_default().to_string_lossy();
        folder_name(&label, root.as_os_str().as_encoded_bytes())
    });
    Ok(all_homes()?.join(name))
}

fn all_homes() -> io::Result<PathBuf> {
    Ok(paths::state_dir()?.join("homes"))
}

fn folder_name(label: &str, identity: &[u8]) -> String {
    let plain = label.chars().map(|it| if it.is_ascii_alphanumeric() { it } else { '-' });
    let hash = hash::stable_hash(identity.iter().copied());
    format!("{}-{hash:016x}", String::from_iter(plain.take(MAX_LABEL_CHARS)))
}

/// Takes a server's homes along to its new name. May be repeated.
pub fn rename_homes(old: &str, new: &str, defined_in: Option<&Path>) -> io::Result<()> {
    let (homes, new) = (homes_of(old, defined_in)?, home_name(new, defined_in));
    homes.iter().try_for_each(|home| files::move_folder(home, &home.with_file_name(&new)))
}

/// Takes a project's homes along to its new place. May be repeated.
pub fn move_homes(old: &Path, new: &Path) -> io::Result<()> {
    files::move_folder(&homes_in(Some(old))?, &homes_in(Some(new))?)
}

/// Keeps a removed server's homes from the next one of its name. Returns where they are now.
pub fn set_homes_aside(server: &str, defined_in: Option<&Path>) -> io::Result<Vec<PathBuf>> {
    homes_of(server, defined_in)?.iter().filter_map(|it| files::set_aside(it).transpose()).collect()
}

/// Makes each of `visible` that is in the user's home appear at the same place in the private
/// one, which is where git looks for `~/.gitconfig`.
///
/// These are symlinks and not mounts, since bubblewrap would follow whatever the server has left
/// on the way to a mount point.
pub fn link_into(home: &Path, mut visible: Vec<&Path>) -> io::Result<()> {
    let users = paths::home()?;
    visible.sort();
    visible.dedup_by(|inner, outer| inner.starts_with(outer));
    for path in visible {
        let Ok(below) = path.strip_prefix(&users) else { continue };
        if below.file_name().is_some() && below.components().all(|it| it != Component::ParentDir) {
            let link = home.join(below);
            sys::place_symlink(home, below, path).map_err(files::failed("create", &link))?;
        }
    }
    Ok(())
}
