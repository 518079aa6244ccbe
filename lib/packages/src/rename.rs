//! Locks and installs go by a server's name and project, and follow a change of either. Each step
//! may be taken twice.

use std::fs;
use std::path::{Path, PathBuf};

use config::files::failed;
use config::{Config, Layer};

use crate::place::{Group, LockFolder, escaped, is_variant_of};
use crate::store::exclude;
use crate::{Result, fail, trust};

/// A server that runs from its package would lose sight of its files. `root` is its project's.
pub fn check_rename(config: &Config, root: Option<&Path>, old: &str) -> Result<()> {
    let group = Group::of(config, root);
    for name in variants(&group, old)? {
        for install in group.store(&name)?.installs() {
            if exclude(&install.running())?.is_none() {
                return fail(format!(
                    "wmcp is running '{old}'; close the agents that use it first"
                ));
            }
        }
    }
    Ok(())
}

/// Takes the user's own lock and the installs along.
pub fn rename_server(config: &Config, root: Option<&Path>, old: &str, new: &str) -> Result<()> {
    let group = Group::of(config, root);
    renamed(&group, old, new)?
        .iter()
        .try_for_each(|(old, new)| move_own((&group, old), (&group, new)))
}

/// A lock that was trusted stays so.
pub fn rename_team_lock(config: &Config, root: &Path, old: &str, new: &str) -> Result<()> {
    let group = Group::of(config, Some(root));
    for (old, new) in renamed(&group, old, new)? {
        let folders = group.team(&old).zip(group.team(&new));
        let Some((from, to)) = folders.filter(|(from, _)| from.exists()) else { continue };
        if let Ok(Some(lock)) = from.read()
            && trust::holds(root, &old, &lock)
        {
            trust::renew(root, &new, Some(&lock))?;
        }
        from.check_inside(root).and_then(|()| to.check_inside(root))?;
        trust::renew(root, &old, None)?;
        move_lock(&from, &to)?;
    }
    Ok(())
}

/// The name of each of a server's locks.
fn variants(group: &Group, server: &str) -> Result<Vec<String>> {
    Ok(group.names()?.into_iter().filter(|name| is_variant_of(name, server)).collect())
}

/// The old and the new name of each of a server's locks.
fn renamed(group: &Group, old: &str, new: &str) -> Result<Vec<(String, String)>> {
    let names = variants(group, old)?.into_iter();
    Ok(names.map(|it| (it.clone(), it.replacen(&escaped(old), &escaped(new), 1))).collect())
}

pub fn move_project(config: &Config, old: &Path, new: &Path) -> Result<()> {
    let (from, to) = (Group::of(config, Some(old)), Group::of(config, Some(new)));
    from.names()?.iter().try_for_each(|name| move_own((&from, name), (&to, name)))
}

/// Removes the locks of a name from the layers that no longer have it. Returns its saved files,
/// which stay.
pub fn forget_server(config: &Config, server: &str) -> Result<Vec<PathBuf>> {
    let mut saved = Vec::new();
    let lacks = |layer| config.names_in(layer).all(|name| name != server);
    let root = config.project().filter(|_| config.untrusted().is_none() && lacks(Layer::Team));
    let users = lacks(Layer::User).then_some(None);
    for root in users.into_iter().chain(root.map(Some)) {
        let group = Group::of(config, root);
        for name in variants(&group, server)? {
            if let Some((root, folder)) = root.zip(group.team(&name)).filter(|it| it.1.exists()) {
                folder.check_inside(root).and_then(|()| folder.remove())?;
                trust::renew(root, &name, None)?;
            }
            if root.is_none() || lacks(Layer::Local) {
                group.own(&name).remove()?;
                saved.extend(group.store(&name)?.retire()?);
            }
        }
    }
    Ok(saved)
}

fn move_own((from, old): (&Group, &str), (to, new): (&Group, &str)) -> Result<()> {
    if from.own(old) == to.own(new) {
        return Ok(());
    }
    from.store(old)?.move_into(&to.store(new)?)?;
    move_lock(&from.own(old), &to.own(new))
}

fn move_lock(from: &LockFolder, to: &LockFolder) -> Result<()> {
    if !from.exists() {
        return Ok(());
    }
    to.remove()?;
    let moved = fs::create_dir_all(to.0.parent().unwrap_or(&to.0))
        .and_then(|()| fs::rename(&from.0, &to.0));
    moved.map_err(failed("move", &from.0))
}
