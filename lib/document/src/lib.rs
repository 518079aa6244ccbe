//! Edits the tables of a JSON, TOML or YAML file. The text is spliced and never printed anew, so
//! every byte outside the values that change stays as it was, and so does every comment in them.
//!
//! The parsers are libraries', the splicing is ours: `toml_edit` reorders dotted keys and drops
//! carriage returns, and `jsonc-parser`'s `cst` lays out its neighbours anew, in quadratic time.

pub mod mask;

mod blocks;
mod brackets;
mod change;
mod editor;
mod json;
mod node;
mod sections;
mod syntax;
mod text;
mod toml;
mod yaml;

use std::collections::HashSet;
use std::path::Path;

use config::line_of;
use serde_json::Value;

pub use change::Edit;
use change::{TreeEditor, holds};
use editor::Editor;
use mask::{Caution, Redactor};
use node::{Edits, Flaw, Node};
pub use syntax::Syntax;
pub use text::{BOM, newline, split_bom};

pub type Result<T> = std::result::Result<T, config::Error>;

pub type Map = serde_json::Map<String, Value>;

pub struct Document<'a> {
    path: &'a Path,
    bom: &'static str,
    text: &'a str,
    syntax: Syntax,
    root: Node<'a>,
    /// The only tables that were looked into, unless all were.
    tables: Option<Vec<Vec<String>>>,
}

impl<'a> Document<'a> {
    /// `path` serves only to name the file in an error.
    pub fn parse(path: &'a Path, text: &'a str, syntax: Syntax) -> Result<Self> {
        let (bom, text) = split_bom(text);
        let root = match syntax {
            Syntax::Json | Syntax::StrictJson | Syntax::Json5 => json::parse(text, syntax),
            Syntax::Toml => toml::parse(text),
            Syntax::TomlList => toml::parse(text).map(toml::with_lists_as_tables),
            Syntax::Yaml => yaml::parse(text).map(|parsed| parsed.root),
        };
        let root = root.map_err(|flaw| locate(path, text, flaw))?;
        Ok(Document { path, bom, text, syntax, root, tables: None })
    }

    /// For a caller that reads and edits only these tables. An agent may keep megabytes of history
    /// beside them.
    pub fn parse_tables(
        path: &'a Path,
        whole: &'a str,
        syntax: Syntax,
        tables: Vec<Vec<String>>,
    ) -> Result<Self> {
        let (bom, text) = split_bom(whole);
        match syntax.is_json().then(|| json::parse_tables(text, &tables)).flatten() {
            Some(root) => Ok(Document { path, bom, text, syntax, root, tables: Some(tables) }),
            None => Document::parse(path, whole, syntax),
        }
    }

    /// The entries of the table that these keys lead to. Empty if it is missing.
    pub fn table(&self, at: &[&str]) -> Result<Map> {
        let mut table = &self.root;
        for key in at {
            let Some(inner) = table.get(key) else { return Ok(Map::new()) };
            inner.expect_table().map_err(|flaw| locate(self.path, self.text, flaw))?;
            table = inner;
        }
        Ok(table.to_map())
    }

    /// The names in the table that these keys lead to, if there is one.
    pub fn keys(&self, at: &[&str]) -> Vec<String> {
        let (fields, mut seen) = (self.find(at).map_or(&[][..], Node::fields), HashSet::new());
        fields.iter().filter(|it| seen.insert(&*it.key)).map(|it| it.key.to_string()).collect()
    }

    pub fn has(&self, at: &[&str]) -> bool {
        self.find(at).is_some()
    }

    pub fn value(&self, at: &[&str]) -> Option<Value> {
        self.find(at).map(Node::to_value)
    }

    /// The whole text after `edits`. A missing table is made if it gains an entry, or if the file
    /// is blank. Fails, with what to paste instead, where the file's form allows no safe edit.
    pub fn edited(&self, edits: &[Edit]) -> Result<String> {
        if edits.iter().all(Edit::is_empty) && !self.text.trim().is_empty() {
            return Ok([self.bom, self.text].concat());
        }
        let (text, wanted) = self.spliced(edits)?;
        let found = match self.tables.clone() {
            Some(tables) => Document::parse_tables(self.path, &text, self.syntax, tables),
            None => Document::parse(self.path, &text, self.syntax),
        };
        match found {
            Ok(found) if holds(&found.root, &wanted) => {}
            _ => Err(self.by_hand(edits)?)?,
        }
        Ok(text)
    }

    /// The new text, and what it should mean.
    fn spliced<'n>(&'n self, edits: &'n [Edit]) -> Result<(String, Node<'n>)> {
        let tree = TreeEditor { syntax: self.syntax, is_blank: self.text.trim().is_empty() };
        let wanted =
            tree.apply(&self.root, edits).map_err(|flaw| locate(self.path, self.text, flaw))?;
        let mut editor = Editor::new(self.text, self.syntax, &self.root);
        let edits = Edits::between(self.root.fields(), wanted.fields());
        match self.syntax {
            _ if edits.is_empty() => {}
            Syntax::Json | Syntax::StrictJson | Syntax::Json5 => {
                editor.patch_root(&self.root, edits)
            }
            Syntax::Toml | Syntax::TomlList => sections::patch(&mut editor, &self.root, edits),
            Syntax::Yaml => blocks::patch(&mut editor, &self.root, edits),
        }
        Ok((editor.finish(self.bom), wanted))
    }

    /// Tells the user to make `edits` by hand.
    fn by_hand(&self, edits: &[Edit]) -> Result<String> {
        let (mut redactor, mut masked, mut steps) =
            (Redactor::default(), Vec::new(), String::new());
        for Edit { at, set, remove, secrets } in edits {
            for name in remove {
                steps += &format!("\nRemove '{}' from `{}`.", name.escape_debug(), at.join("."));
            }
            let known = config::Mask::including_short(secrets);
            let hide = |(name, entry): &(String, Value)| {
                (name.clone(), redactor.apply(entry, &known, Caution::Tables))
            };
            if !set.is_empty() {
                let set = set.iter().map(hide).collect();
                masked.push(Edit { at: at.clone(), set, ..Edit::default() });
            }
        }
        if !masked.is_empty() {
            let (text, _) = Document::parse(self.path, "", self.syntax)?.spliced(&masked)?;
            steps += &format!("\nPaste this, and fill in what is hidden:\n{text}");
        }
        let path = self.path.display();
        Ok(format!(
            "{path}: the servers are written in a form that twmcp cannot edit safely.{steps}"
        ))
    }

    fn find(&self, at: &[&str]) -> Option<&Node<'a>> {
        at.iter().try_fold(&self.root, |table, key| table.get(key))
    }
}

fn locate(path: &Path, text: &str, (at, flaw): Flaw) -> String {
    format!("{}:{}: {flaw}", path.display(), line_of(text, at))
}

#[cfg(test)]
mod tests;
