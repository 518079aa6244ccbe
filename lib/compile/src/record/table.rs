//! What is known of one file, and of each table of servers in it.

use std::collections::{BTreeMap, BTreeSet};

use agents::entry::fingerprint;
use agents::{At, Shape};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use super::claim::Claim;

#[derive(Serialize, Deserialize, Clone, Default, PartialEq)]
#[serde(default)]
pub struct FileRecord {
    #[serde(serialize_with = "as_pairs", deserialize_with = "from_pairs")]
    pub tables: BTreeMap<At, Table>,
    /// The hash of the text that we last left there.
    pub text: Option<u64>,
    /// How often we have found another text than that. While it stays the same, a backup differs
    /// from the file by our changes alone.
    pub outside_saves: u32,
    /// If we created the file, how many of the folders above it we made too.
    pub created: Option<usize>,
    /// Whether we added it to git's exclude list.
    pub is_excluded: bool,
}

/// Entries go by their name in the file.
#[derive(Serialize, Deserialize, Clone, Default, PartialEq)]
#[serde(default)]
pub struct Table {
    pub claims: Vec<Claim>,
    pub entries: BTreeMap<String, Written>,
    /// Recorded before the file is written. After a crash, it holds either these or `entries`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub pending: BTreeMap<String, Written>,
    /// What the user had here before we took it over, and gets back from an uninstall.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub adopted: BTreeSet<String>,
    /// What an import left to its owner: having copied it, or without a `source` because the
    /// config cannot express it.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub copied: BTreeMap<String, Written>,
}

/// The first two fields are in the order of version 1, which has them as a list.
#[derive(Serialize, Deserialize, Clone, Default, PartialEq)]
#[serde(default)]
pub struct Written {
    pub fingerprint: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub secrecy: Secrecy,
    /// The hash of what the config said of the server then.
    pub source: Option<u64>,
    /// The fields that are ours, beyond those that always are.
    #[serde(skip_serializing_if = "is_default")]
    pub extras: Vec<String>,
    /// The server's name, where the entry has a substitute.
    #[serde(skip_serializing_if = "is_default")]
    pub server: Option<String>,
    /// Whether its bytes are still those that an import found.
    #[serde(skip_serializing_if = "is_default")]
    pub is_original: bool,
    /// Whether it holds a value that only the compiling shell had.
    #[serde(skip_serializing_if = "is_default")]
    pub from_environment: bool,
    /// The fingerprint that it had with its last secret. A running agent may save that copy again.
    #[serde(skip_serializing_if = "is_default")]
    pub earlier: Option<u64>,
}

/// Where an entry holds secrets.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd, Default, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Secrecy {
    #[default]
    None,
    /// Only in env and header values.
    Tables,
    Anywhere,
}

impl FileRecord {
    pub fn entries(&self) -> impl Iterator<Item = &Written> {
        self.tables.values().flat_map(|it| it.entries.values().chain(it.pending.values()))
    }

    /// Whether we wrote a secret there; with `originals`, or adopted one.
    pub fn holds_secrets(&self, originals: bool) -> bool {
        self.entries().any(|it| it.secrecy != Secrecy::None && (originals || !it.is_original))
    }
}

impl Table {
    /// Our record of an entry, if the entry is still what we wrote or adopted.
    pub fn owned(&self, name: &str, entry: &Value, shape: &Shape) -> Option<&Written> {
        let known = [&self.entries, &self.pending].map(|entries| entries.get(name));
        known.into_iter().flatten().find(|written| written.matches(entry, shape))
    }

    /// Whether only the agent can run this entry, so that no compile may replace it.
    pub fn must_stay(&self, name: &str, entry: &Value, shape: &Shape) -> bool {
        self.copied.get(name).is_some_and(|it| it.source.is_none() && it.matches(entry, shape))
    }

    pub fn knows(&self, name: &str) -> bool {
        self.entries.contains_key(name) || self.pending.contains_key(name)
    }
}

impl Written {
    pub fn matches(&self, entry: &Value, shape: &Shape) -> bool {
        let is_same = |entry: &Value| {
            [Some(self.fingerprint), self.earlier].contains(&Some(fingerprint(
                entry,
                shape,
                &self.extras,
            )))
        };
        // An agent that saves its file may fill in an empty `args` or `env`.
        let is_filler =
            |value: &Value| *value == serde_json::json!([]) || *value == serde_json::json!({});
        is_same(entry)
            || entry.as_object().is_some_and(|fields| {
                let kept = fields.iter().filter(|(key, value)| {
                    !(["args", shape.env, shape.headers.1].contains(&key.as_str())
                        && is_filler(value))
                });
                is_same(&kept.map(|(key, value)| (key, value.clone())).collect())
            })
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// JSON's keys can only be text.
fn as_pairs<S: Serializer>(tables: &BTreeMap<At, Table>, out: S) -> Result<S::Ok, S::Error> {
    out.collect_seq(tables)
}

fn from_pairs<'de, D: Deserializer<'de>>(input: D) -> Result<BTreeMap<At, Table>, D::Error> {
    Vec::<(At, Table)>::deserialize(input).map(BTreeMap::from_iter)
}
