//! The notes that have been said of lasting conditions, so that each is said once.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use config::files;
use config::hash::stable_hash;
use serde::{Deserialize, Serialize};

use super::storage::{location, save};
use crate::Result;
use crate::notes::Notes;

const FILE: &str = "notes.json";

/// The hashes of the notes that held at the last run of each command in each folder.
#[derive(Serialize, Deserialize, Default)]
pub struct Said(BTreeMap<String, BTreeSet<u64>>);

impl Said {
    /// Nothing is lost with a damaged file: the notes are said again.
    pub fn load() -> Result<Said> {
        let text = files::read_if_present(&location(FILE)?)?;
        Ok(text.and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default())
    }

    /// Takes what has been said out of the notes of `run`. Gives what to save, if that differs.
    pub fn keep_news(mut self, run: String, notes: &mut Notes) -> Option<Said> {
        let known = HashSet::<_>::from_iter(self.0.values().flatten().copied());
        let mut holding = BTreeSet::new();
        notes.retain(|note| {
            let hash = stable_hash(note.bytes());
            holding.insert(hash);
            !known.contains(&hash)
        });
        let held = self.0.insert(run, holding.clone()).unwrap_or_default();
        // A condition that has ended is news when it comes back, whichever run finds it.
        self.0.retain(|_, hashes| {
            hashes.retain(|it| holding.contains(it) || !held.contains(it));
            !hashes.is_empty()
        });
        (held != holding).then_some(self)
    }

    pub fn save(&self) -> Result<()> {
        save(FILE, self)
    }
}
