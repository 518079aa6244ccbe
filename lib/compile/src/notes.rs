//! What the user should know, with one line for all the servers that share a fate.

#[derive(Default)]
pub struct Notes(Vec<Note>);

struct Note {
    before: String,
    names: Vec<String>,
    after: String,
}

impl Notes {
    pub(crate) fn say(&mut self, line: String) {
        if !self.0.iter().any(|note| note.before == line) {
            self.0.push(Note { before: line, names: Vec::new(), after: String::new() });
        }
    }

    /// Adds `name` to the list between `before` and `after`.
    pub(crate) fn list(&mut self, before: String, name: &str, after: impl Into<String>) {
        let (name, after) = (name.to_owned(), after.into());
        match self.0.iter_mut().find(|note| note.before == before && note.after == after) {
            Some(note) => note.names.push(name),
            None => self.0.push(Note { before, names: vec![name], after }),
        }
    }

    pub fn lines(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(|Note { before, names, after }| {
            let mut seen = std::collections::HashSet::new();
            let names = names.iter().filter(|name| seen.insert(*name));
            let names: Vec<_> = names.map(|name| format!(" '{}'", name.escape_debug())).collect();
            format!("{before}{}{after}", names.join(","))
        })
    }
}
