//! Splices TOML, whether a table is written under a header, with dotted keys or inline.

use std::ops::Range;

use serde_json::Value;
use toml_edit::{Item, Key, Table};

use super::{
    Edit, Flaw, Map, Splice, Tree, additions, difference, line_start, newline, not_a_table,
};

struct Toml<'a> {
    document: toml_edit::Document<&'a str>,
    key: &'a str,
    table: Map,
}

pub(super) fn parse<'a>(text: &'a str, key: &'a str) -> Result<Box<dyn Tree + 'a>, Flaw> {
    let start = |span: Option<Range<usize>>| span.map_or(0, |span| span.start);
    let document = toml_edit::Document::parse(text)
        .map_err(|error| (start(error.span()), format!("invalid TOML: {}", error.message())))?;
    let table = match document.get(key).map(item_to_value) {
        None => Map::new(),
        Some(Value::Object(table)) => table,
        Some(_) => return Err(not_a_table(start(document.key(key).and_then(Key::span)), key)),
    };
    Ok(Box::new(Toml { document, key, table }))
}

impl Tree for Toml<'_> {
    fn top(&self, key: &str) -> Option<Value> {
        self.document.get(key).map(item_to_value)
    }

    fn names(&self) -> Vec<&str> {
        self.table.keys().map(String::as_str).collect()
    }

    fn entry(&self, name: &str) -> Option<Value> {
        self.table.get(name).cloned()
    }

    fn holds(&self, name: &str, fields: &Map) -> bool {
        let entry = self.table.get(name).and_then(Value::as_object);
        entry.is_some_and(|entry| entry.iter().eq(fields))
    }

    /// A new line and a neighbour's new section may meet at one offset.
    fn change(&self, _: &str, _: &Value, _: &Value) -> Option<Vec<Splice>> {
        None
    }

    fn unwrapped_servers(&self) -> Map {
        Map::new()
    }

    fn edit(&self, edits: &[Edit]) -> Vec<Splice> {
        let (text, key, old) = (self.document.raw(), self.key, &self.table);
        let newline = newline(text);
        let mut editor =
            Editor { text, splices: Vec::new(), lines: Vec::new(), sections: Vec::new() };
        match self.document.get(key) {
            Some(item) => editor.patch(item, &[key], 0, old, edits),
            None if edits.is_empty() => {}
            None => editor.sections.push((text.len(), sections(&[key], &additions(edits)))),
        }
        // At one offset, lines come before sections, or they would fall into the new section.
        let mut insertions = [editor.lines, editor.sections].concat();
        if let Some((_, last)) = insertions.iter_mut().find(|(at, _)| *at == text.len()) {
            if text.is_empty() {
                *last = last.trim_start().into();
            } else if !text.ends_with('\n') {
                last.insert(0, '\n');
            }
        }
        let insertions =
            insertions.into_iter().map(|(at, new)| (at..at, new.replace('\n', newline)));
        editor.splices.into_iter().chain(insertions).collect()
    }
}

struct Editor<'a> {
    text: &'a str,
    splices: Vec<Splice>,
    /// New `key = value` lines, and where they go.
    lines: Vec<(usize, String)>,
    /// New sections, and where they go.
    sections: Vec<(usize, String)>,
}

impl Editor<'_> {
    /// The enclosing section's header spells the first `depth` parts of `path`.
    fn patch(&mut self, item: &Item, path: &[&str], depth: usize, old: &Map, edits: &[Edit]) {
        let Item::Table(table) = item else {
            let span = item.span().unwrap_or_default();
            let mut value = self.text[span.clone()].parse().expect("it parsed as part of the file");
            patch_inline(&mut value, old, edits);
            return self.splices.push((span, value.to_string()));
        };
        let depth = if table.is_dotted() { depth } else { path.len() };
        let mut added = Vec::new();
        for &(key, new) in edits {
            match (table.get(key), old.get(key), new) {
                (Some(item), Some(Value::Object(old)), Some(Value::Object(new))) => {
                    self.patch(item, &[path, &[key]].concat(), depth, old, &difference(old, new));
                }
                (Some(Item::Value(value)), _, Some(new)) => {
                    self.splices.push((value.span().unwrap_or_default(), inline(new)));
                }
                (item, _, new) => {
                    let gone = item.map(|item| self.statements(item, true)).unwrap_or_default();
                    self.splices.extend(gone.into_iter().map(|lines| (lines, String::new())));
                    added.extend(new.map(|new| (key, Some(new))));
                }
            }
        }
        if !added.is_empty() {
            self.add(item, table, path, depth, &added);
        }
    }

    fn add(&mut self, item: &Item, table: &Table, path: &[&str], depth: usize, added: &[Edit]) {
        let end = |deep| self.statements(item, deep).iter().map(|it| it.end).max().unwrap_or(0);
        let (own_end, whole_end) = (end(false), self.after_comments(end(true)));
        if table.is_implicit() && !table.is_dotted() {
            return self.sections.push((whole_end, sections(path, &additions(added))));
        }
        for (key, value) in added.iter().filter_map(|&(key, value)| Some((key, value?))) {
            let path = [path, &[key]].concat();
            if is_section(value) && !table.is_dotted() {
                self.sections.push((whole_end, sections(&path, value)));
            } else {
                self.lines
                    .push((own_end, format!("{} = {}\n", dotted(&path[depth..]), inline(value))));
            }
        }
    }

    /// The whole lines that define `item`; with `deep`, those of the sections below it too.
    fn statements(&self, item: &Item, deep: bool) -> Vec<Range<usize>> {
        let of_table = |table: &Table| {
            let has_header = !table.is_implicit() && !table.is_dotted();
            let header = table.span().filter(|_| has_header).map(|span| {
                let lines = self.whole_lines(span);
                let above = line_start(self.text, lines.start.saturating_sub(1));
                if self.text[above..lines.start].trim().is_empty() {
                    above..lines.end
                } else {
                    lines
                }
            });
            let is_own =
                |child: &&Item| child.is_value() || child.as_table().is_some_and(Table::is_dotted);
            let children =
                table.iter().map(|(_, child)| child).filter(|child| deep || is_own(child));
            header
                .into_iter()
                .chain(children.flat_map(|child| self.statements(child, deep)))
                .collect::<Vec<_>>()
        };
        match item {
            Item::Table(table) => of_table(table),
            Item::ArrayOfTables(tables) => tables.iter().flat_map(of_table).collect(),
            _ => item.span().map(|span| self.whole_lines(span)).into_iter().collect(),
        }
    }

    fn whole_lines(&self, span: Range<usize>) -> Range<usize> {
        let end = self.text[span.end..].find('\n').map_or(self.text.len(), |at| span.end + at + 1);
        line_start(self.text, span.start)..end
    }

    /// Steps over the comments that close a section, but not over those that head the next.
    fn after_comments(&self, at: usize) -> usize {
        let lines = self.text[at..].split_inclusive('\n');
        let comments = lines.take_while(|line| line.trim_start().starts_with('#'));
        let end = at + comments.map(str::len).sum::<usize>();
        if self.text[end..].lines().next().is_some_and(|line| !line.trim().is_empty()) {
            at
        } else {
            end
        }
    }
}

fn patch_inline(value: &mut toml_edit::Value, old: &Map, edits: &[Edit]) {
    let Some(table) = value.as_inline_table_mut() else { return };
    for &(key, new) in edits {
        match (table.get_mut(key), old.get(key), new) {
            (Some(inner), Some(Value::Object(old)), Some(Value::Object(new))) => {
                patch_inline(inner, old, &difference(old, new));
            }
            (.., Some(new)) => drop(table.insert(key, inline(new).parse().expect("we wrote it"))),
            (.., None) => drop(table.remove(key)),
        }
    }
}

/// `table` under a header after a blank line, and then the tables inside it.
fn sections(path: &[&str], table: &Value) -> String {
    let (mut own, mut nested) = (String::new(), String::new());
    for (key, value) in table.as_object().into_iter().flatten() {
        if is_section(value) {
            nested += &sections(&[path, &[key]].concat(), value);
        } else {
            own += &format!("{} = {}\n", dotted(&[key]), inline(value));
        }
    }
    if own.is_empty() { nested } else { format!("\n[{}]\n{own}{nested}", dotted(path)) }
}

fn is_section(value: &Value) -> bool {
    value.as_object().is_some_and(|table| !table.is_empty())
}

fn inline(value: &Value) -> String {
    match value {
        Value::Array(items) => {
            format!("[{}]", items.iter().map(inline).collect::<Vec<_>>().join(", "))
        }
        Value::Object(table) if !table.is_empty() => {
            let pair =
                |(key, value): (&String, _)| format!("{} = {}", dotted(&[key]), inline(value));
            format!("{{ {} }}", table.iter().map(pair).collect::<Vec<_>>().join(", "))
        }
        // JSON's strings are TOML's too, but for DEL, and they never span lines.
        _ => value.to_string().replace('\x7f', r"\u007f"),
    }
}

fn dotted(path: &[&str]) -> String {
    path.iter().map(|part| Key::new(*part).to_string()).collect::<Vec<_>>().join(".")
}

fn item_to_value(item: &Item) -> Value {
    let of_table = |table: &Table| table.iter().map(|(key, it)| (key, item_to_value(it))).collect();
    match item {
        Item::None => Value::Null,
        Item::Value(value) => to_value(value),
        Item::Table(table) => of_table(table),
        Item::ArrayOfTables(tables) => Value::Array(tables.iter().map(of_table).collect()),
    }
}

fn to_value(value: &toml_edit::Value) -> Value {
    use toml_edit::Value as Parsed;
    match value {
        Parsed::String(text) => text.value().as_str().into(),
        Parsed::Integer(number) => (*number.value()).into(),
        Parsed::Float(number) => (*number.value()).into(),
        Parsed::Boolean(flag) => (*flag.value()).into(),
        Parsed::Datetime(time) => time.value().to_string().into(),
        Parsed::Array(items) => items.iter().map(to_value).collect(),
        Parsed::InlineTable(table) => table.iter().map(|(key, it)| (key, to_value(it))).collect(),
    }
}
