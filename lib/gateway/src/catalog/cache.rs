//! The catalog's files: a folder for each definition, and in it a file for each of its identities.
//!
//! They are a cache. Whatever goes wrong with one, the server is asked instead.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Once};
use std::time::{Duration, SystemTime};

use config::files;
use config::hash::stable_hash;
use mcp::Client;
use ring::digest::{SHA256, digest};
use serde_json::Value;

use super::identity::Identity;
use super::record::Record;
use crate::definitions::definition::Definition;
use crate::definitions::environment::Neighbours;

const MAX_AGE: Duration = Duration::from_secs(7 * 24 * 3600);
/// Encloses what stands in for a secret. JSON cannot hold it, so a file in which one is left over
/// does not parse.
const SECRET_MARK: char = '\u{1}';
/// As in logs: shorter values are found in any text.
const MIN_SECRET_BYTES: usize = 4;

pub struct Cache {
    pub identity: Identity,
    /// `None` for a user who has no home, and for a version that is only being tried.
    folder: Option<PathBuf>,
    secrets: Vec<String>,
    neighbours: Arc<Neighbours>,
}

impl Cache {
    pub fn of(definition: &Definition, is_shared: bool) -> Cache {
        let identity = Identity::of(definition, is_shared);
        let name = short_digest(&identity.definition);
        let cache = config::paths::cache_dir().ok().filter(|_| definition.trial.is_none());
        let folder = cache.map(|it| it.join("catalog").join(name));
        let secrets = [definition.server.secrets.clone(), definition.passed_secrets()].concat();
        Cache { identity, folder, secrets, neighbours: definition.neighbours.clone() }
    }

    /// Names the file for a client, as things are now.
    pub fn key(&self, client: &Client) -> String {
        let is_split = self.path(&self.split_mark()).is_some_and(|mark| mark.exists());
        self.key_in(self.identity.folder().filter(|_| is_split), client)
    }

    /// Without a `folder`, for the whole project.
    fn key_in(&self, folder: Option<&Path>, client: &Client) -> String {
        let (kind, counterpart) = (self.identity.kind_of(client), self.identity.counterpart());
        short_digest(&format!("{:?} {folder:?} {kind} {counterpart}", self.identity.project))
    }

    fn split_mark(&self) -> String {
        format!("{}.by-folder", short_digest(&format!("{:?}", self.identity.project)))
    }

    fn path(&self, key: &str) -> Option<PathBuf> {
        Some(self.folder.as_ref()?.join(key))
    }

    /// Gives each folder of the project a file of its own from now on, since `record`, which other
    /// folders have shown, does not hold in this one.
    pub fn split(&self, client: &Client, record: &Record) {
        self.write_text(&self.split_mark(), "");
        for folder in &record.folders {
            let own = Record { folders: vec![folder.clone()], ..record.clone() };
            self.write(&self.key_in(Some(folder), client), &own, &[]);
        }
    }

    pub fn usable(&self, client: &Client) -> Option<Record> {
        let key = self.key(client);
        self.read(&key).filter(|record| self.is_usable(&key, record))
    }

    pub fn is_usable(&self, key: &str, record: &Record) -> bool {
        record.is_reliable()
            && self.path(key).is_some_and(|path| is_recent(&path))
            && record.program == self.identity.program()
    }

    pub fn read(&self, key: &str) -> Option<Record> {
        let text = files::read_text(&self.path(key)?).ok()?;
        let (sum, json) = text.split_once('\n')?;
        if sum != checksum(json) {
            return None;
        }
        if !json.contains(SECRET_MARK) {
            return serde_json::from_str(json).ok();
        }
        let restore = |json: String, (secret, mark): (String, String)| json.replace(&mark, &secret);
        serde_json::from_str(&self.marks(&[]).into_iter().rev().fold(json.into(), restore)).ok()
    }

    pub fn newest(&self) -> Option<Record> {
        let mut files = Vec::from_iter(files::children(self.folder.as_ref()?));
        files.sort_by_cached_key(|file| modified(file));
        files.iter().rev().find_map(|file| self.read(file.file_name()?.to_str()?))
    }

    /// `more_secrets` are those that commands gave. A record that held one cannot be read back.
    pub fn write(&self, key: &str, record: &Record, more_secrets: &[String]) {
        static SWEEP: Once = Once::new();
        SWEEP.call_once(|| self.sweep());
        // Through `Value`, so that a secret has one spelling however the server escaped it.
        let Ok(json) = serde_json::from_str::<Value>(mcp::raw(record).get()) else { return };
        let hide = |json: String, (secret, mark): (String, String)| json.replace(&secret, &mark);
        let json = self.marks(more_secrets).into_iter().fold(json.to_string(), hide);
        self.write_text(key, &format!("{}\n{json}", checksum(&json)));
        self.touch_one(&self.split_mark());
    }

    fn write_text(&self, key: &str, text: &str) {
        if let Some(path) = self.path(key) {
            let _ = files::write_private(&path, text.as_bytes());
        }
    }

    /// Starts a record's week anew.
    pub fn touch(&self, key: &str) {
        self.touch_one(key);
        self.touch_one(&self.split_mark());
    }

    fn touch_one(&self, key: &str) {
        if let Some(Ok(file)) = self.path(key).map(|path| File::options().write(true).open(path)) {
            let _ = file.set_modified(SystemTime::now());
        }
    }

    /// Removes what other clients and places remember, where it differs from this record.
    pub fn forget_all_unlike(&self, key: &str) {
        let Some(fresh) = self.read(key) else { return };
        for file in self.folder.iter().flat_map(|folder| files::children(folder)) {
            let key = file.file_name().unwrap_or_default().to_string_lossy();
            if self.read(&key).is_some_and(|record| {
                !record.lists_agree(&fresh)
                    || record.description.instructions != fresh.description.instructions
            }) {
                let _ = fs::remove_file(&file);
            }
        }
    }

    /// Each secret as JSON spells it, the longest first, with what stands in for it.
    fn marks(&self, more_secrets: &[String]) -> Vec<(String, String)> {
        let mut secrets: Vec<_> =
            self.secrets.iter().chain(self.neighbours.secrets()).chain(more_secrets).collect();
        secrets.retain(|secret| secret.len() >= MIN_SECRET_BYTES);
        secrets.sort_by_key(|secret| (std::cmp::Reverse(secret.len()), *secret));
        secrets.dedup();
        let mark = |secret: &String| {
            let quoted = Value::from(&**secret).to_string();
            let name = short_digest(&format!("{} {secret}", self.identity.definition));
            (quoted[1..quoted.len() - 1].to_owned(), format!("{SECRET_MARK}{name}{SECRET_MARK}"))
        };
        secrets.into_iter().map(mark).collect()
    }

    /// Every edit of a definition leaves files behind.
    fn sweep(&self) {
        for folder in self.folder.iter().filter_map(|it| it.parent()).flat_map(files::children) {
            let was_idle = !is_recent(&folder);
            for file in files::children(&folder).filter(|file| !is_recent(file)) {
                let _ = fs::remove_file(file);
            }
            if was_idle {
                // Fails unless it is empty.
                let _ = fs::remove_dir(folder);
            }
        }
    }
}

/// Clocks get set back, so a time in the future counts by its distance too.
fn is_recent(path: &Path) -> bool {
    modified(path)
        .is_some_and(|time| time.elapsed().unwrap_or_else(|ahead| ahead.duration()) < MAX_AGE)
}

fn modified(path: &Path) -> Option<SystemTime> {
    fs::metadata(path).and_then(|file| file.modified()).ok()
}

fn checksum(json: &str) -> String {
    format!("{:016x}", stable_hash(json.bytes()))
}

fn short_digest(text: &str) -> String {
    config::text::hex(&digest(&SHA256, text.as_bytes()).as_ref()[..12])
}
