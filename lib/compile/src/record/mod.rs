//! Which entries of which files are ours, and how each compile was asked for.

mod claim;
mod said;
mod set_aside;
mod storage;
mod table;
mod version1;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use agents::At;
use config::files;
use serde::{Deserialize, Serialize};

pub use claim::{Asked, Claim, Layers, Selector};
pub use said::Said;
pub use set_aside::{Fields, SetAside};
use storage::{damaged, location, save};
pub use table::{FileRecord, Secrecy, Table, Written};

use crate::Result;

const VERSION: u32 = 2;
const RECORD: &str = "compiled.json";

/// `compiled.json` holds no value from any entry.
#[derive(Serialize, Deserialize, Clone, PartialEq)]
pub struct Record {
    version: u32,
    /// By real path. A file that is missing stays here, since its folder may only be away.
    pub files: BTreeMap<PathBuf, FileRecord>,
}

impl Record {
    /// Without the files of deleted worktrees.
    pub fn load() -> Result<Record> {
        let mut record = Record::read()?;
        record.files.retain(|path, file| {
            let mut claims = file.tables.values().flat_map(|table| &table.claims);
            !claims.any(|it| it.asked.is_of_deleted_worktree()) || path.exists()
        });
        Ok(record)
    }

    fn read() -> Result<Record> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let path = location(RECORD)?;
        let Some(text) = files::read_if_present(&path)? else {
            return Ok(Record { version: VERSION, files: BTreeMap::new() });
        };
        if let Some(record) =
            serde_json::from_str(&text).ok().filter(|it: &Record| it.version == VERSION)
        {
            return Ok(record);
        }
        let files = match serde_json::from_str(&text) {
            Ok(Versioned { version: 1 }) => version1::read(&text),
            Ok(Versioned { version }) if version > VERSION => {
                Err(format!("{} was written by a newer twmcp; upgrade this one", path.display()))?
            }
            _ => None,
        };
        Ok(Record { version: VERSION, files: files.ok_or_else(|| damaged(&path))? })
    }

    pub fn save(&self) -> Result<()> {
        save(RECORD, self)
    }

    pub fn table(&self, real_path: &Path, at: &At) -> Option<&Table> {
        self.files.get(real_path)?.tables.get(at)
    }

    /// Every claim of one config, with its file and table.
    pub fn claims_of<'a>(
        &'a self,
        config: &'a Path,
    ) -> impl Iterator<Item = (&'a Path, &'a At, &'a Claim)> {
        let tables = self.files.iter().flat_map(|(path, file)| {
            file.tables.iter().map(move |(at, table)| (path.as_path(), at, table))
        });
        let claims =
            tables.flat_map(|(path, at, it)| it.claims.iter().map(move |it| (path, at, it)));
        claims.filter(move |(.., claim)| claim.config == config)
    }

    /// Forgets a file of which there is nothing left to know.
    pub fn set(&mut self, real_path: &Path, mut file: FileRecord) {
        file.tables.retain(|_, table| *table != Table::default());
        if file.tables.is_empty() {
            self.files.remove(real_path);
        } else {
            self.files.insert(real_path.into(), file);
        }
    }
}
