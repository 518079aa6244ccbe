//! What the user should know, with one line for all the servers that share a fate.

use std::collections::HashSet;
use std::collections::hash_map::{Entry, HashMap};

#[derive(Default)]
pub struct Notes {
    notes: Vec<Note>,
    positions: HashMap<String, usize>,
}

struct Note {
    before: String,
    names: Vec<String>,
    after: String,
}

impl Notes {
    pub fn say(&mut self, line: String) {
        self.add(Note { before: line, names: Vec::new(), after: String::new() });
    }

    /// Adds `name` to the list between `before` and `after`.
    pub fn list(&mut self, before: String, name: &str, after: impl Into<String>) {
        self.add(Note { before, names: vec![name.into()], after: after.into() });
    }

    pub fn extend(&mut self, other: Notes) {
        other.notes.into_iter().for_each(|note| self.add(note));
    }

    /// Keeps the lines, and the names in lists, of which `is_kept` accepts the words.
    pub(crate) fn retain(&mut self, mut is_kept: impl FnMut(&str) -> bool) {
        for mut note in std::mem::take(self).notes {
            let mut keeps = |name: &str| is_kept(&[&note.before, name, &note.after].concat());
            let is_line = note.names.is_empty() && keeps("");
            note.names.retain(|name| keeps(name));
            if is_line || !note.names.is_empty() {
                self.add(note);
            }
        }
    }

    fn add(&mut self, note: Note) {
        match self.positions.entry(format!("{}{}", note.before, note.after)) {
            Entry::Occupied(known) => self.notes[*known.get()].names.extend(note.names),
            Entry::Vacant(place) => {
                place.insert(self.notes.len());
                self.notes.push(note);
            }
        }
    }

    pub fn lines(&self) -> impl Iterator<Item = String> {
        self.notes.iter().map(|Note { before, names, after }| {
            let mut seen = HashSet::new();
            let names = names.iter().filter(|name| seen.insert(*name));
            let names: Vec<_> = names.map(|name| format!(" '{}'", name.escape_debug())).collect();
            format!("{before}{}{after}", names.join(","))
        })
    }
}
