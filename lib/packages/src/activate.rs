//! Making one install the current one. Saved files are moved to it, not copied, so that each is in
//! one place only and no copy can be mistaken for the latest. After a kill, the next start goes on.

use std::fs;
use std::path::Path;

use config::files::failed;

use crate::install::Install;
use crate::manager::Manager;
use crate::runtime::Node;
use crate::store::{Status, Store, exclude};
use crate::{Lock, Result, fail, npx, saved};

/// The caller holds the store's lock. Returns what the user should know.
pub fn activate(
    store: &Store,
    manager: &Manager,
    (install, lock): (&Install, &Lock),
    node: Option<&Node>,
) -> Result<Vec<String>> {
    let before = store.status();
    store.set_status(&Status { is_settled: false, ..before.clone() })?;
    let mut others = store.installs();
    others.retain(|other| other.folder != install.folder);
    let (mut idle, mut notes, mut is_settled) = (Vec::new(), Vec::new(), true);
    for other in &others {
        match exclude(&other.running())? {
            Some(guard) => idle.push((other, guard)),
            None => {
                refuse_if_saving(other)?;
                is_settled = false;
                let version =
                    other.lock().map(|lock| lock.version().to_owned()).unwrap_or_default();
                notes.push(format!("what runs now keeps version {version} until it ends"));
            }
        }
    }
    for (other, _guard) in &idle {
        move_saved(other, install, &mut notes)?;
    }
    let last = others.iter().find(|other| Some(other.name()) == before.current);
    let replaced = last.filter(|last| last.record.digest != install.record.digest);
    let status = Status {
        current: Some(install.name()),
        previous: replaced.map(Install::name).or(before.previous),
        is_settled: false,
        node: node.cloned(),
    };
    if let Some(node) = node {
        is_settled &= npx::take_saved(store, manager, (install, lock), node, &mut notes)?;
    }
    store.set_status(&Status { is_settled, ..status })?;
    Ok(notes)
}

/// For an install that a server runs from.
pub fn refuse_if_saving(running: &Install) -> Result<()> {
    running.saved()?.first().map_or(Ok(()), |file| refuse(&running.modules().join(file)))
}

pub fn refuse<T>(saved: &Path) -> Result<T> {
    fail(format!(
        "wmcp is running it, and it has saved {}, which cannot be moved meanwhile; \
         close the agents that use it and try again",
        saved.display()
    ))
}

fn move_saved(from: &Install, to: &Install, notes: &mut Vec<String>) -> Result<()> {
    let shipped = to.shipped()?;
    for file in from.saved()? {
        let (source, target) = (from.modules().join(&file), to.modules().join(&file));
        // The server may have become another package altogether.
        let package = file.iter().take(if saved::key(&file).starts_with('@') { 2 } else { 1 });
        let has_package = file.starts_with(".cache")
            || to.modules().join(std::path::PathBuf::from_iter(package)).exists();
        if has_package && saved::has_room(&to.modules(), &shipped, &file)? {
            fs::create_dir_all(target.parent().unwrap_or(&target))
                .and_then(|()| fs::rename(&source, &target))
                .map_err(failed("move", &source))?;
            notes.push(format!("carried its saved {} along", file.display()));
        } else {
            notes.push(left_behind(&source, &target));
        }
    }
    Ok(())
}

pub fn left_behind(source: &Path, target: &Path) -> String {
    format!(
        "its saved {} stays where it is, and was not copied to {}",
        source.display(),
        target.display()
    )
}
