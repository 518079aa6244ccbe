//! Which entries of which files are ours. It holds no value from any of them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use config::{files, paths};
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::route::Secrecy;

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct Record {
    version: u32,
    /// By the file's real path.
    files: BTreeMap<String, FileRecord>,
}

#[derive(Serialize, Deserialize, Default, PartialEq)]
pub struct FileRecord {
    pub claims: Vec<Claim>,
    /// By the entry's name in the file.
    pub entries: BTreeMap<String, Written>,
    /// We created this file, and have not yet carried over the servers that it hides.
    pub hides: bool,
}

/// What an agent selected in its last compile from one config.
#[derive(Serialize, Deserialize, Clone, PartialEq)]
pub struct Claim {
    pub agent: String,
    pub config: String,
    pub via: String,
    pub secrets: String,
    pub servers: Vec<String>,
}

/// An entry's fingerprint, and where it holds secrets.
#[derive(Serialize, Deserialize, Clone, Copy, PartialEq)]
pub struct Written(pub u64, pub Secrecy);

impl Record {
    pub fn load() -> Result<Record> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let path = location()?;
        let Some(text) = files::read_if_present(&path)? else {
            return Ok(Record { version: VERSION, files: BTreeMap::new() });
        };
        let record = serde_json::from_str(&text).ok().filter(|it: &Record| it.version == VERSION);
        Ok(record.ok_or_else(|| match serde_json::from_str(&text) {
            Ok(Versioned { version }) if version > VERSION => {
                format!("{} was written by a newer twmcp; upgrade this one", path.display())
            }
            _ => {
                format!("{} is damaged; delete it, and twmcp forgets what it wrote", path.display())
            }
        })?)
    }

    pub fn get(&self, real_path: &Path) -> Option<&FileRecord> {
        self.files.get(real_path.to_string_lossy().as_ref())
    }

    /// Whether that changed anything.
    pub fn set(&mut self, real_path: &Path, record: FileRecord) -> bool {
        let changed = self.get(real_path) != Some(&record);
        self.files.insert(real_path.to_string_lossy().into(), record);
        changed
    }

    /// Forgets the files that are gone, which keeps it small.
    pub fn save(mut self) -> Result<()> {
        self.files.retain(|path, _| Path::new(path).try_exists().unwrap_or(true));
        let text = serde_json::to_vec(&self).map_err(|error| error.to_string())?;
        let path = location()?;
        files::remove_stale(&path);
        Ok(files::write_private(&path, &text)?)
    }
}

impl FileRecord {
    pub fn holds_secrets(&self) -> bool {
        self.entries.values().any(|written| written.1 != Secrecy::None)
    }
}

fn location() -> Result<PathBuf> {
    Ok(paths::state_dir()?.join("compiled.json"))
}
