//! Edits one table of a JSON, JSONC or TOML file. The text is spliced and never printed anew, so
//! every byte outside the values that change stays as it was.

mod json;
mod toml;

use std::ops::Range;
use std::path::Path;

use config::line_of;
use serde_json::Value;

use crate::{Result, sort};

pub type Map = serde_json::Map<String, Value>;

pub const BOM: &str = "\u{feff}";

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Syntax {
    /// With comments and trailing commas.
    Json,
    Toml,
}

/// Its entries become values one at a time, so a large table is never in memory twice. Reading
/// always gives the text as it was parsed.
pub struct Document<'a> {
    bom: &'static str,
    text: &'a str,
    tree: Box<dyn Tree + 'a>,
    splices: Vec<Splice>,
    /// Entries that come or go, which are laid out together at the end.
    pending: Vec<(String, Option<Value>)>,
}

/// A parsed text, and the table in it that is being edited.
trait Tree {
    /// Any top-level value.
    fn top(&self, key: &str) -> Option<Value>;
    fn names(&self) -> Vec<&str>;
    fn entry(&self, name: &str) -> Option<Value>;
    fn holds(&self, name: &str, fields: &Map) -> bool;
    /// Changes an entry in place, if that can be done without regard to the others.
    fn change(&self, name: &str, old: &Value, new: &Value) -> Option<Vec<Splice>>;
    fn edit(&self, edits: &[Edit]) -> Vec<Splice>;
    /// The servers of a file that lists them at its top level, with no key around them.
    fn unwrapped_servers(&self) -> Map;
}

/// A key, with its new value or `None` to remove it.
type Edit<'a> = (&'a str, Option<&'a Value>);
/// Part of the text, and what takes its place.
type Splice = (Range<usize>, String);
/// An offset into the text, and what is wrong there. It quotes nothing.
type Flaw = (usize, String);

impl<'a> Document<'a> {
    /// The table is the one under `key`. `path` serves only to name the file in an error.
    pub fn parse(path: &Path, text: &'a str, syntax: Syntax, key: &'a str) -> Result<Self> {
        let (bom, text) = text.strip_prefix(BOM).map_or(("", text), |rest| (BOM, rest));
        let tree = match syntax {
            Syntax::Json => json::parse(text, key),
            Syntax::Toml => toml::parse(text, key),
        };
        let tree =
            tree.map_err(|(at, flaw)| format!("{}:{}: {flaw}", path.display(), line_of(text, at)))?;
        Ok(Document { bom, text, tree, splices: Vec::new(), pending: Vec::new() })
    }

    pub fn top(&self, key: &str) -> Option<Value> {
        self.tree.top(key)
    }

    pub fn names(&self) -> Vec<&str> {
        self.tree.names()
    }

    pub fn entry(&self, name: &str) -> Option<Value> {
        self.tree.entry(name)
    }

    /// Whether an entry has just these fields, in this order. It is quicker than making its value.
    pub fn holds(&self, name: &str, fields: &Map) -> bool {
        self.tree.holds(name, fields)
    }

    pub fn table(&self) -> Map {
        self.names().into_iter().filter_map(|name| Some((name.into(), self.entry(name)?))).collect()
    }

    pub fn unwrapped_servers(&self) -> Map {
        self.tree.unwrapped_servers()
    }

    /// At most once for each name. `old` is what [`Document::entry`] gave.
    pub fn set(&mut self, name: &str, old: Option<&Value>, new: Option<Value>) {
        match old.zip(new.as_ref()).and_then(|(old, new)| self.tree.change(name, old, new)) {
            Some(splices) => self.splices.extend(splices),
            None => self.pending.push((name.into(), new)),
        }
    }

    /// The whole text, edited.
    pub fn finish(self) -> String {
        let Document { bom, text, tree, mut splices, pending } = self;
        if !pending.is_empty() || text.trim().is_empty() {
            let edits = pending.iter().map(|(name, new)| (name.as_str(), new.as_ref()));
            splices.extend(tree.edit(&edits.collect::<Vec<_>>()));
        }
        // An insertion goes before a removal that starts at the same place.
        sort(&mut splices, |(range, _)| 2 * range.start + usize::from(!range.is_empty()));
        let (mut edited, mut done) = (String::with_capacity(text.len()) + bom, 0);
        for (range, replacement) in splices {
            edited += &text[done..range.start.max(done)];
            edited += &replacement;
            done = range.end.max(done);
        }
        edited + &text[done..]
    }
}

/// A document that holds nothing but `table`.
pub fn fresh(syntax: Syntax, key: &str, table: Map) -> String {
    let mut document = Document::parse(Path::new(""), "", syntax, key).expect("no text is valid");
    table.into_iter().for_each(|(name, entry)| document.set(&name, None, Some(entry)));
    document.finish()
}

/// The line end that `text` uses.
pub fn newline(text: &str) -> &'static str {
    let crlf = text.split_once('\n').is_some_and(|(line, _)| line.ends_with('\r'));
    if crlf { "\r\n" } else { "\n" }
}

/// The edits that turn `old` into `new`.
fn difference<'a>(old: &'a Map, new: &'a Map) -> Vec<Edit<'a>> {
    if old.keys().eq(new.keys()) {
        let changed = new.iter().zip(old.values()).filter(|((_, new), old)| !same(old, new));
        return changed.map(|((key, new), _)| (key.as_str(), Some(new))).collect();
    }
    let gone = old.keys().filter(|key| !new.contains_key(*key)).map(|key| (key.as_str(), None));
    let set = new.iter().filter(|(key, value)| !old.get(*key).is_some_and(|old| same(old, value)));
    gone.chain(set.map(|(key, value)| (key.as_str(), Some(value)))).collect()
}

/// `==`, without hashing the keys of tables that are in the same order, as most are.
pub fn same(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Object(a), Value::Object(b)) if a.keys().eq(b.keys()) => {
            a.values().zip(b.values()).all(|(a, b)| same(a, b))
        }
        _ => a == b,
    }
}

fn additions(edits: &[Edit]) -> Value {
    edits.iter().filter_map(|&(key, value)| Some((key, value?.clone()))).collect()
}

fn not_a_table(at: usize, key: &str) -> Flaw {
    (at, format!("`{key}` must map names to servers"))
}

fn line_start(text: &str, at: usize) -> usize {
    text[..at].rfind('\n').map_or(0, |end| end + 1)
}
