//! An entry that an import may take.

use std::path::PathBuf;
use std::rc::Rc;

use agents::entry::Reading;
use agents::{Place, WINDOWS_SUFFIX};
use compile::view::{Defined, View};
use serde_json::Value;

use crate::edit::Section;

pub struct Candidate {
    /// The server's name, and the entry's in its file.
    pub name: String,
    pub key: String,
    pub entry: Value,
    /// `None` if the config cannot express it. Then it must stay, and no compile may replace it.
    pub reading: Option<Reading>,
    pub status: Status,
    pub from: Rc<Location>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Status {
    New,
    /// It is as twmcp last wrote or saw it.
    Unchanged,
    /// With the hash of what the config said then, if that is known.
    Changed(Option<u64>),
}

/// A table of entries, and where in the config they belong.
pub struct Location {
    pub place: Place,
    /// `None` for stdin.
    pub real_path: Option<PathBuf>,
    /// `None` for a file that no agent of this machine reads.
    pub agent: Option<String>,
    pub windows: bool,
    pub folder: Option<PathBuf>,
    pub section: Section,
    /// Whether its entries become ours, or are only copied.
    pub is_adopted: bool,
}

impl Candidate {
    pub fn is_news(&self) -> bool {
        self.status != Status::Unchanged
    }

    pub fn file(&self) -> String {
        compile::shown(&self.from.place.path)
    }

    /// The name of the overrides that the config has for its agent.
    pub fn overrides<'v>(&self, view: &'v View) -> Option<&'v str> {
        view.overrides(&self.name, self.from.agent.as_ref()?, self.from.windows)
    }

    /// The name that new overrides for its agent would get.
    pub fn agent(&self) -> Option<String> {
        let side = if self.from.windows { WINDOWS_SUFFIX } else { "" };
        Some(format!("{}{side}", self.from.agent.as_ref()?))
    }

    /// The server as the config has it for its agent, and whether it is on.
    pub fn defined(&self, view: &View) -> Option<(Rc<Defined>, bool)> {
        let name = Some(&self.name).filter(|name| view.config.has_server(name))?;
        let overrides = self.overrides(view);
        Some((view.defined(name, overrides).ok()?, view.config.is_enabled(name, overrides)))
    }
}
