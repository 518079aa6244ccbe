//! Edits one table of a JSON, JSONC or TOML file. The text is spliced and never printed anew, so
//! every byte outside the values that change stays as it was, and so does every comment in them.

mod brackets;
mod editor;
mod json;
mod node;
mod sections;
mod toml;

use std::path::Path;

use config::hash::NameMap;
use config::line_of;
use serde_json::Value;

use editor::Editor;
pub use node::{Data, Node};
use node::{Edits, by_key};

use crate::Result;

pub type Map = serde_json::Map<String, Value>;

pub const BOM: &str = "\u{feff}";

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Syntax {
    /// With comments and trailing commas.
    Json,
    Toml,
}

/// An offset into the text, and what is wrong there. It quotes nothing.
type Flaw = (usize, String);

pub struct Document<'a> {
    bom: &'static str,
    text: &'a str,
    syntax: Syntax,
    key: &'a str,
    pub root: Node<'a>,
}

impl<'a> Document<'a> {
    /// The table is the one under `key`. `path` serves only to name the file in an error.
    pub fn parse(path: &Path, text: &'a str, syntax: Syntax, key: &'a str) -> Result<Self> {
        Document::read(path, text, syntax, key, Some(key))
    }

    /// The same, and `root` is sure to hold the other settings too, which can run to megabytes.
    pub fn parse_whole(path: &Path, text: &'a str, syntax: Syntax, key: &'a str) -> Result<Self> {
        Document::read(path, text, syntax, key, None)
    }

    fn read(
        path: &Path,
        text: &'a str,
        syntax: Syntax,
        key: &'a str,
        only: Option<&str>,
    ) -> Result<Self> {
        let (bom, text) = split_bom(text);
        let locate = |(at, flaw): Flaw| format!("{}:{}: {flaw}", path.display(), line_of(text, at));
        let root = match syntax {
            Syntax::Json => json::parse(text, only),
            Syntax::Toml => toml::parse(text),
        };
        let root = root.map_err(locate)?;
        if let Some(other) = root.get(key).filter(|it| !it.is_table() && !it.to_value().is_null()) {
            Err(locate((other.span.start, format!("`{key}` must map names to servers"))))?;
        }
        Ok(Document { bom, text, syntax, key, root })
    }

    pub fn entries(&self) -> &[Node<'a>] {
        self.root.get(self.key).map_or(&[], Node::fields)
    }

    pub fn table(&self) -> Map {
        to_map(self.entries().iter())
    }

    /// The servers of a JSON file that lists them at its top level, with no key around them.
    pub fn unwrapped_servers(&self) -> Map {
        let may_have = self.syntax == Syntax::Json && self.root.get(self.key).is_none();
        let fields = if may_have { self.root.fields() } else { &[] };
        to_map(fields.iter().filter(|it| it.get("command").or(it.get("url")).is_some()))
    }

    pub fn draft(&self) -> Draft<'_> {
        let (entries, editor) = (by_key(self.entries()), Editor::new(self));
        Draft { document: self, entries, editor, gone: Vec::new(), set: Vec::new() }
    }
}

/// A document's next text. Set or remove each entry at most once.
pub struct Draft<'a> {
    pub document: &'a Document<'a>,
    entries: NameMap<&'a str, &'a Node<'a>>,
    editor: Editor<'a>,
    /// These are laid out together at the end.
    gone: Vec<&'a str>,
    set: Vec<Node<'a>>,
}

impl<'a> Draft<'a> {
    /// As it was parsed.
    pub fn entry(&self, name: &str) -> Option<&'a Node<'a>> {
        self.entries.get(name).copied()
    }

    pub fn set(&mut self, entry: Node<'a>) {
        match self.entry(&entry.key) {
            // At once, so that a large table is not in memory twice.
            Some(old) if self.document.syntax == Syntax::Json => self.editor.update(old, &entry),
            _ => self.set.push(entry),
        }
    }

    pub fn remove(&mut self, name: &'a str) {
        self.gone.push(name);
    }

    pub fn finish(self) -> String {
        let Draft { document, mut editor, gone, set, .. } = self;
        let Document { bom, text, syntax, key, ref root } = *document;
        let apply = |editor: &mut Editor, table, path: &[&str], edits| match syntax {
            Syntax::Json => json::patch(editor, table, edits),
            Syntax::Toml => sections::patch(editor, table, path, edits),
        };
        let whole;
        match root.get(key).filter(|table| table.is_table()) {
            _ if gone.is_empty() && set.is_empty() && !text.trim().is_empty() => {}
            Some(table) => {
                apply(&mut editor, table, &[key], Edits { gone, set: set.iter().collect() });
            }
            None => {
                whole = Node::table(key, set);
                apply(&mut editor, root, &[], Edits { gone, set: vec![&whole] });
            }
        }
        editor.finish(bom)
    }
}

fn to_map<'a>(fields: impl Iterator<Item = &'a Node<'a>>) -> Map {
    fields.map(|field| (field.key.to_string(), field.to_value())).collect()
}

/// A document that holds nothing but `table`.
pub fn fresh(syntax: Syntax, key: &str, table: &Map) -> String {
    let document = Document::parse(Path::new(""), "", syntax, key).expect("no text is valid");
    let mut draft = document.draft();
    table.iter().for_each(|(name, entry)| draft.set(Node::from_value(name, entry)));
    draft.finish()
}

/// The byte order mark, if there is one, and the rest.
pub fn split_bom(text: &str) -> (&'static str, &str) {
    text.strip_prefix(BOM).map_or(("", text), |rest| (BOM, rest))
}

/// The line end that `text` uses.
pub fn newline(text: &str) -> &'static str {
    let crlf = text.split_once('\n').is_some_and(|(line, _)| line.ends_with('\r'));
    if crlf { "\r\n" } else { "\n" }
}
