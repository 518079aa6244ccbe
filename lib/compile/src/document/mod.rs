//! Edits one table of a JSON, JSONC or TOML file. The text is spliced and never printed anew, so
//! every byte outside the values that change stays as it was.

mod json;
mod toml;

use std::ops::Range;
use std::path::Path;

use config::line_of;
use serde_json::Value;

use crate::Result;

pub type Map = serde_json::Map<String, Value>;
/// A key, with its new value or `None` to remove it.
pub type Edit<'a> = (&'a str, Option<&'a Value>);

pub const BOM: &str = "\u{feff}";

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Syntax {
    /// With comments and trailing commas.
    Json,
    Toml,
}

pub struct Document<'a> {
    bom: &'static str,
    text: &'a str,
    key: &'a str,
    tree: Tree<'a>,
    /// The table under `key`.
    pub table: Map,
}

enum Tree<'a> {
    Json(json::Tree<'a>),
    Toml(toml::Tree<'a>),
}

/// An offset into the text, and what is wrong there. It quotes nothing.
type Flaw = (usize, String);

impl<'a> Document<'a> {
    /// `path` serves only to name the file in an error.
    pub fn parse(path: &Path, text: &'a str, syntax: Syntax, key: &'a str) -> Result<Self> {
        let (bom, text) = text.strip_prefix(BOM).map_or(("", text), |rest| (BOM, rest));
        let read = || {
            let tree = match syntax {
                Syntax::Json => Tree::Json(json::Tree::parse(text)?),
                Syntax::Toml => Tree::Toml(toml::Tree::parse(text)?),
            };
            let table = match tree.get(key) {
                None | Some((_, Value::Null)) => Map::new(),
                Some((_, Value::Object(table))) => table,
                Some((at, _)) => return Err((at, format!("`{key}` must map names to servers"))),
            };
            Ok(Document { bom, text, key, tree, table })
        };
        Ok(read()
            .map_err(|(at, flaw)| format!("{}:{}: {flaw}", path.display(), line_of(text, at)))?)
    }

    /// Any other top-level value.
    pub fn get(&self, key: &str) -> Option<Value> {
        self.tree.get(key).map(|(_, value)| value)
    }

    /// The servers of a JSON file that lists them at its top level, with no key around them.
    pub fn unwrapped_servers(&self) -> Map {
        match &self.tree {
            Tree::Json(tree) if !tree.has(self.key) => tree.objects_with(&["command", "url"]),
            _ => Map::new(),
        }
    }

    /// The whole text, with `edits` made to the table.
    pub fn edited(&self, edits: &[Edit]) -> String {
        let newline = newline(self.text);
        let mut splices = match &self.tree {
            _ if edits.is_empty() && !self.text.trim().is_empty() => Vec::new(),
            Tree::Json(tree) => tree.edit(self.key, &self.table, edits, newline),
            Tree::Toml(tree) => tree.edit(self.key, &self.table, edits, newline),
        };
        splices.sort_by_key(|(range, _)| (range.start, range.end));
        let (mut edited, mut done) = (String::from(self.bom), 0);
        for (range, replacement) in splices {
            edited += &self.text[done..range.start.max(done)];
            edited += &replacement;
            done = range.end.max(done);
        }
        edited + &self.text[done..]
    }
}

impl Tree<'_> {
    fn get(&self, key: &str) -> Option<(usize, Value)> {
        match self {
            Tree::Json(tree) => tree.get(key),
            Tree::Toml(tree) => tree.get(key),
        }
    }
}

/// A document that holds nothing but `table`.
pub fn fresh(syntax: Syntax, key: &str, table: &Map) -> String {
    let empty = Document::parse(Path::new(""), "", syntax, key).expect("no text is valid text");
    empty.edited(&difference(&Map::new(), table))
}

/// The edits that turn `old` into `new`.
pub fn difference<'a>(old: &'a Map, new: &'a Map) -> Vec<Edit<'a>> {
    let gone = old.keys().filter(|key| !new.contains_key(*key)).map(|key| (key.as_str(), None));
    let set = new.iter().filter(|(key, value)| old.get(*key) != Some(value));
    gone.chain(set.map(|(key, value)| (key.as_str(), Some(value)))).collect()
}

/// The line end that `text` uses.
pub fn newline(text: &str) -> &'static str {
    let crlf = text.split_once('\n').is_some_and(|(line, _)| line.ends_with('\r'));
    if crlf { "\r\n" } else { "\n" }
}

/// Part of the text, and what takes its place.
type Splice = (Range<usize>, String);

fn additions(edits: &[Edit]) -> Value {
    edits.iter().filter_map(|&(key, value)| Some((key, value?.clone()))).collect()
}

fn line_start(text: &str, at: usize) -> usize {
    text[..at].rfind('\n').map_or(0, |end| end + 1)
}
