//! The user's own fields of entries that a selection leaves out for now. They may hold a login,
//! so they are not in the record proper.

use std::collections::BTreeMap;
use std::path::Path;

use agents::At;
use config::files;
use document::Map;
use serde::{Deserialize, Serialize};

use super::storage::{damaged, location, save};
use crate::Result;

const FILE: &str = "set-aside.json";

/// Those of one table, by the entry's name.
pub type Fields = BTreeMap<String, Map>;

#[derive(Serialize, Deserialize, Clone, PartialEq)]
pub struct SetAside(BTreeMap<String, Fields>);

impl SetAside {
    pub fn load() -> Result<SetAside> {
        let path = location(FILE)?;
        let text = files::read_if_present(&path)?;
        Ok(serde_json::from_str(text.as_deref().unwrap_or("{}")).map_err(|_| damaged(&path))?)
    }

    /// Writes nothing if it is as `saved`.
    pub fn save_over(&self, saved: &SetAside) -> Result<()> {
        if self == saved { Ok(()) } else { save(FILE, self) }
    }

    pub fn get(&self, real_path: &Path, at: &At) -> Fields {
        self.0.get(&key(real_path, at)).cloned().unwrap_or_default()
    }

    pub fn set(&mut self, real_path: &Path, at: &At, fields: Fields) {
        match fields.is_empty() {
            true => self.0.remove(&key(real_path, at)),
            false => self.0.insert(key(real_path, at), fields),
        };
    }
}

fn key(real_path: &Path, at: &At) -> String {
    serde_json::json!([real_path.to_string_lossy(), at]).to_string()
}
