//! Finds the servers in a text, whichever agent's it is, or in a piece of one from a README.

use std::path::{Path, PathBuf};

use agents::entry::{self, Reading, unwrapped_servers};
use agents::{At, ROWS, Row, Shape};
use config::Connection;
use document::{Document, Map, Syntax, split_bom};
use serde_json::Value;

use crate::Result;
use crate::readme::without_cmd;

/// A text that is not known to be one agent's.
pub struct Source {
    pub shape: &'static Shape,
    /// A lone entry has an empty name.
    pub entries: Vec<(String, Value)>,
    /// Whether its path tells whose it is.
    is_known: bool,
}

impl Source {
    /// By the file's path, or else by the key around its servers.
    pub fn recognize(path: &Path, text: &str) -> Result<Source> {
        let whole = std::path::absolute(path)?;
        // `.warp/.mcp.json` also ends as `.mcp.json` does, so the longest match counts.
        let ends = ROWS.iter().rev().flat_map(|row| usual_paths(row).map(move |end| (row, end)));
        let matches = ends.filter(|(_, end)| whole.ends_with(end));
        let by_path = matches.max_by_key(|(_, end)| end.components().count()).map(|(row, _)| row);
        let unfenced =
            split_bom(text).1.lines().filter(|line| !line.trim_start().starts_with("```"));
        let unfenced = Vec::from_iter(unfenced).join("\n");
        let bare = unfenced.trim().trim_end_matches(',');
        let mut first_error = None;
        for text in [text, bare, &format!("{{{bare}\n}}")] {
            match Source::parse(path, text, by_path) {
                Ok(Some(source)) => return Ok(source),
                Ok(None) => break,
                Err(error) => first_error = first_error.or(Some(error)),
            }
        }
        Err(first_error.unwrap_or_else(|| {
            format!(
                "{}: found no servers under mcpServers, servers, mcp or a like key",
                path.display()
            )
            .into()
        }))
    }

    fn parse(path: &Path, text: &str, by_path: Option<&'static Row>) -> Result<Option<Source>> {
        let starts_line = |start| text.lines().any(|line| line.starts_with(start));
        let syntax = match by_path {
            Some(row) if !row.shape.syntax.is_json() => row.shape.syntax,
            _ if starts_line("[[mcp_servers") => Syntax::TomlList,
            _ if starts_line("[mcp_servers") => Syntax::Toml,
            _ => Syntax::of(path),
        };
        let document = Document::parse(path, text, syntax)?;
        // A text of no known agent is most likely in Claude Code's or VS Code's manner.
        let usual = ["claude-code", "vscode"].map(|name| ROWS.iter().find(|row| row.name == name));
        let rows = by_path.into_iter().chain(usual.into_iter().flatten()).chain(ROWS);
        let shapes = rows.map(|row| &row.shape);
        let mut shapes =
            shapes.filter(|it| it.syntax == syntax || it.syntax.is_json() && syntax.is_json());
        let holds = |shape: &&Shape| {
            document.has(shape.key) || !document.keys(&[&["mcp"], shape.key].concat()).is_empty()
        };
        let is_known = by_path.is_some();
        if let Some(shape) = shapes.clone().find(holds) {
            let tables =
                tables(path, &document, shape)?.into_iter().flat_map(|(_, entries)| entries);
            return Ok(Some(Source { shape, entries: tables.collect(), is_known }));
        }
        let Some(shape) = shapes.next() else { return Ok(None) };
        let top = document.table(&[])?;
        let entries = match is_entry(&top) {
            true => vec![(String::new(), top.into())],
            false => {
                top.into_iter().filter(|(_, it)| it.as_object().is_some_and(is_entry)).collect()
            }
        };
        Ok((is_known || !entries.is_empty()).then_some(Source { shape, entries, is_known }))
    }

    pub fn read(&self, name: &str, entry: &Value) -> std::result::Result<Reading, String> {
        let mut reading =
            entry::read(name, without_cmd(entry).as_ref().unwrap_or(entry), self.shape)?;
        // What a bare URL means depends on the agent that the text was for.
        if let Connection::Remote(remote) = &mut reading.server.connection
            && !self.is_known
            && entry.get(self.shape.type_key).is_none()
        {
            remote.tries_both = entry::may_be_sse(&remote.url);
        }
        Ok(reading)
    }

    /// Entries in the form that Claude Code has.
    pub fn of(entries: Vec<(String, Value)>) -> Source {
        let row = ROWS.iter().find(|row| row.name == "claude-code").expect("it is in the table");
        Source { shape: &row.shape, entries, is_known: false }
    }
}

/// The tables of servers that a file has for all folders, the agent's usual one first.
pub fn tables(path: &Path, document: &Document, shape: &Shape) -> Result<Vec<(At, Map)>> {
    let mut own = document.table(shape.key)?;
    // VS Code's settings.json and opencode may both say `mcp.servers`.
    let keys = ["mcp", "servers"];
    let mut nested = document.table(&keys).unwrap_or_default();
    if shape.key == keys || !nested.values().all(Value::is_object) || is_entry(&nested) {
        nested.clear();
    }
    own.retain(|_, entry| !entry::is_builtin(entry, shape));
    if shape.key == ["mcp"] && !nested.is_empty() {
        own.shift_remove("servers");
    }
    // Only where nothing else is kept can a top-level object be taken for a server.
    let is_mcp_file = path.to_string_lossy().ends_with("mcp.json");
    let unwrapped = if is_mcp_file { unwrapped_servers(document, shape) } else { Map::new() };
    Ok(vec![
        (None, own),
        (Some(Vec::new()), unwrapped),
        (Some(keys.map(String::from).into()), nested),
    ])
}

fn is_entry(table: &Map) -> bool {
    let has_text = |key| table.get(key).is_some_and(|it| it.is_string() || it.is_array());
    ["command", "url", "httpUrl", "serverUrl"].into_iter().any(has_text)
}

fn usual_paths(row: &Row) -> impl Iterator<Item = PathBuf> {
    let places = row.user.iter().chain(row.windows);
    let user =
        places.filter_map(|(folder, file)| Some(Path::new(folder.split_once('/')?.1).join(file)));
    let hidden = row.companion.iter().map(|companion| &companion.hides);
    user.chain(row.project.iter().chain(hidden).map(Into::into))
}
