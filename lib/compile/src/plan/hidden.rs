//! Servers that a write would hide from Copilot CLI. It reads `.github/mcp.json` only while there
//! is no `.mcp.json`, and servers at the top level of either only while it has no `mcpServers`.

use std::path::Path;

use config::files;

use super::merge::{Merge, Step};
use crate::Result;
use crate::agents::{Companion, ROWS};
use crate::document::{Document, Map};
use crate::route::{Entry, Secrecy};

/// What some agent's row says of the shared file at `path`.
pub fn companion_at(path: &Path) -> Option<&'static Companion> {
    let mut companions = ROWS.iter().filter_map(|row| row.companion.as_ref());
    companions.find(|companion| Path::new(companion.path) == path)
}

impl Merge<'_> {
    pub(super) fn unhide_top_level(&mut self, companion: &Companion) {
        if !self.steps.is_empty() {
            self.carry_over(self.document.unwrapped_servers(), companion, "its top level");
        }
    }

    /// For a file that is new, or was new when an agent other than its reader last wrote it.
    pub(super) fn unhide_file(&mut self, companion: &Companion, for_reader: bool) -> Result<()> {
        let (path, shape) = (Path::new(companion.hides), &companion.shape);
        if !path.exists() {
            return Ok(());
        }
        if !for_reader {
            self.record.hides = true;
            let way = "`twmcp compile copilot-cli` carries its servers over";
            let note = format!("{} hides {} from Copilot CLI; {way}", self.file, companion.hides);
            if !self.old.hides {
                self.notes.say(note);
            }
            return Ok(());
        }
        let text = files::read_text(path)?;
        let document = Document::parse(path, &text, shape.syntax, shape.key)?;
        let servers = document.unwrapped_servers().into_iter().chain(document.table()).collect();
        self.carry_over(servers, companion, companion.hides);
        Ok(())
    }

    /// Copies servers in. They stay the user's.
    fn carry_over(&mut self, servers: Map, companion: &Companion, source: &str) {
        for (name, original) in servers {
            if self.is_settled(&name)
                || self.unselected.contains(&name)
                || self.document.entry(&name).is_some()
            {
                continue;
            }
            let Entry { fields, secrets, secrecy, .. } =
                Entry::carried(&original, &companion.shape);
            self.carries_secrets |= secrecy != Secrecy::None;
            let why = format!(" from {source}, which Copilot CLI no longer reads");
            self.notes.list(format!("{}: carrying over", self.file), &name, why);
            self.document.set(&name, None, Some(fields.into()));
            self.keep(name.clone());
            self.steps.push(Step { name, secrets, has_loose_secrets: false, displaces: false });
        }
    }
}
