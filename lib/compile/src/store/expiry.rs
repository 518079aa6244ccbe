//! Backups hold old secrets, so they do not stay for ever.

use std::cell::LazyCell;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use config::files::children;
use config::{TEAM_FILE, files, paths, trust};

use super::backup::{self, BACKUPS, ORIGIN, UNDO};
use crate::Result;
use crate::record::Record;

const KEPT_FOR: Duration = Duration::from_secs(30 * 24 * 3600);

/// Deletes what is too old, but for the first copy of a file that still exists.
pub fn delete_old() -> Result<()> {
    let state = paths::state_dir()?;
    let known = LazyCell::new(known_files);
    for copies in children(&state.join(BACKUPS)) {
        let undo = state.join(UNDO).join(copies.file_name().unwrap_or_default());
        let file_exists = LazyCell::new(|| {
            let noted = fs::read_to_string(undo.join(ORIGIN)).ok().map(PathBuf::from);
            let is_origin = |file: &&PathBuf| copies.ends_with(backup::folder_name(file));
            let origin = noted.or_else(|| known.iter().find(is_origin).cloned());
            origin.is_some_and(|file| file.try_exists().unwrap_or(true))
        });
        for path in children(&copies).chain(children(&undo)) {
            let is_first = || path.file_stem().is_some_and(|number| number == "1");
            if !path.ends_with(ORIGIN) && is_old(&path) && !(is_first() && *file_exists) {
                fs::remove_file(&path).map_err(files::failed("remove", &path))?;
            }
        }
        // This fails while a copy is left.
        if fs::remove_dir(&copies).is_ok() {
            remove_folder(&undo)?;
        }
    }
    Ok(())
}

/// Returns how many copies there were.
pub fn delete_all() -> Result<usize> {
    let state = paths::state_dir()?;
    let count = children(&state.join(BACKUPS)).flat_map(|copies| children(&copies)).count();
    remove_folder(&state.join(BACKUPS))?;
    remove_folder(&state.join(UNDO))?;
    Ok(count)
}

/// Versions before 0.3 did not note which file a folder's copies are of. It may be one of these.
fn known_files() -> Vec<PathBuf> {
    let agents = Record::load().into_iter().flat_map(|record| record.files.into_keys());
    let teams = trust::projects().into_iter().map(|root| root.join(TEAM_FILE));
    let folder = paths::default_config().ok().and_then(|it| Some(it.parent()?.to_owned()));
    let own = folder.into_iter().flat_map(|it| children(&it).chain(children(&it.join("projects"))));
    agents.chain(teams).chain(own).filter_map(|file| files::real_path(&file).ok()).collect()
}

fn is_old(path: &Path) -> bool {
    let modified = fs::metadata(path).and_then(|it| it.modified());
    modified.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > KEPT_FOR))
}

fn remove_folder(folder: &Path) -> Result<()> {
    match fs::remove_dir_all(folder) {
        Err(cause) if cause.kind() != ErrorKind::NotFound => {
            Err(files::failed("remove", folder)(cause))?
        }
        _ => Ok(()),
    }
}
