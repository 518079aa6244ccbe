//! Telling the files that a server has saved in `node_modules` from those that were installed.

use std::collections::BTreeMap;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use config::files::failed;

use crate::Result;

/// Each installed file. Those of the server's own packages have a hash, so that a change shows.
pub type Shipped = BTreeMap<String, Option<String>>;

const CODE: &[&str] = &["js", "cjs", "mjs", "ts", "node", "wasm", "map"];

pub fn inventory<'a>(modules: &Path, own: impl Iterator<Item = &'a str>) -> Result<Shipped> {
    let own = Vec::from_iter(own);
    let entry = |file: PathBuf| {
        let hash = if is_in(&file, &own) { hash(&modules.join(&file))? } else { None };
        Ok((key(&file), hash))
    };
    files_below(modules)?.into_iter().map(entry).collect()
}

/// Whether a file is in one of these packages, and not in another below it.
pub fn is_in(file: &Path, packages: &[&str]) -> bool {
    packages.iter().any(|it| file.starts_with(it)) && file.iter().all(|it| it != "node_modules")
}

/// The files that are new, or have changed.
pub fn find(modules: &Path, shipped: &Shipped) -> Result<Vec<PathBuf>> {
    let mut saved = Vec::new();
    for file in files_below(modules)? {
        let is_saved = match shipped.get(&key(&file)) {
            Some(None) => false,
            Some(original) => hash(&modules.join(&file))? != *original,
            None => true,
        };
        saved.extend(is_saved.then_some(file));
    }
    Ok(saved)
}

/// Whether a saved file can take this place, and neither lose data nor bring old code back.
pub fn has_room(modules: &Path, shipped: &Shipped, file: &Path) -> Result<bool> {
    let is_code = file.ends_with("package.json")
        || file.extension().is_some_and(|it| CODE.iter().any(|code| it == *code));
    let path = modules.join(file);
    if path.symlink_metadata().is_err() {
        return Ok(true);
    }
    let original = shipped.get(&key(file)).filter(|hash| hash.is_some());
    Ok(!is_code && original == Some(&hash(&path)?))
}

/// `None` for what is not a regular file.
pub fn hash(path: &Path) -> Result<Option<String>> {
    if !path.symlink_metadata().is_ok_and(|it| it.is_file()) {
        return Ok(None);
    }
    Ok(Some(crate::sha256(&fs::read(path).map_err(failed("read", path))?)))
}

pub fn key(file: &Path) -> String {
    file.to_string_lossy().into()
}

/// Relative to `root`. A folder that cannot be read is an error, not an empty one.
fn files_below(root: &Path) -> Result<Vec<PathBuf>> {
    let (mut files, mut folders) = (Vec::new(), vec![PathBuf::new()]);
    while let Some(folder) = folders.pop() {
        let path = root.join(&folder);
        let entries = match fs::read_dir(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            other => other.map_err(failed("read", &path))?,
        };
        for entry in entries {
            let entry = entry?;
            let found = if entry.file_type()?.is_dir() { &mut folders } else { &mut files };
            found.push(folder.join(entry.file_name()));
        }
    }
    files.sort();
    Ok(files)
}
