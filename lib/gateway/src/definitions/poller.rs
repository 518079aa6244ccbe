//! Notices edits. Files are polled, because change events never arrive from WSL's Windows drives.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

/// `None` for what cannot be read.
type Contents = BTreeMap<PathBuf, Option<Vec<u8>>>;

#[derive(Default)]
pub struct Poller {
    /// What the last load saw. The first look finds a change, since an edit may have preceded it.
    loaded: Contents,
    /// What the last look saw, if that was different.
    changed: Option<Contents>,
}

impl Poller {
    /// The paths that have changed, once two looks in a row have found the same.
    pub fn look(&mut self, paths: BTreeSet<PathBuf>) -> BTreeSet<PathBuf> {
        self.see(paths.into_iter().map(|path| (path.clone(), contents_of(&path))).collect())
    }

    /// Whether a change has been seen, and the next look may confirm it.
    pub fn is_unsettled(&self) -> bool {
        self.changed.is_some()
    }

    fn see(&mut self, contents: Contents) -> BTreeSet<PathBuf> {
        let earlier = self.changed.take();
        if contents == self.loaded {
            return BTreeSet::new();
        }
        if earlier.as_ref() != Some(&contents) {
            self.changed = Some(contents);
            return BTreeSet::new();
        }
        let old = std::mem::replace(&mut self.loaded, contents);
        let changed = self.loaded.iter().filter(|(path, now)| old.get(*path) != Some(now));
        changed.map(|(path, _)| path.clone()).collect()
    }
}

/// A folder changes when its path leads somewhere else.
fn contents_of(path: &Path) -> Option<Vec<u8>> {
    match path.is_dir() {
        true => Some(config::files::real_path(path).ok()?.into_os_string().into_encoded_bytes()),
        false => fs::read(path).ok(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edit_is_news_once_it_has_been_seen_twice() {
        let mut poller = Poller::default();
        let news = ["a", "a", "a", "", "a", "b", "bc", "bc", "bc"].map(|text| {
            let files = [("edited", text), ("other", "")];
            poller.see(files.map(|(path, text)| (path.into(), Some(text.into()))).into()).len()
        });
        assert_eq!(news, [0, 2, 0, 0, 0, 0, 0, 1, 0]);
    }
}
