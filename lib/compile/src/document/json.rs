//! Splices JSON and JSONC, following the file's own indentation and commas.

use std::collections::{HashMap, HashSet};

use jsonc_parser::ast::{self, Object};
use jsonc_parser::common::Ranged;
use jsonc_parser::tokens::Token;
use jsonc_parser::{CollectOptions, ParseOptions, Scanner, ScannerOptions, parse_to_ast};
use serde::Serialize;
use serde_json::Value;
use serde_json::ser::{PrettyFormatter, Serializer};

use super::{
    Edit, Flaw, Map, Splice, Tree, additions, difference, line_start, newline, not_a_table,
};

const JSONC: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

const PRINTS: &str = "printing to memory cannot fail";

struct Json<'a> {
    text: &'a str,
    key: &'a str,
    /// `None` for a text of blanks and comments.
    root: Option<Object<'a>>,
    /// Where the table is among the root's properties, and each entry among the table's.
    table_at: Option<usize>,
    positions: HashMap<String, usize>,
    newline: &'static str,
    unit: Option<&'a str>,
}

pub(super) fn parse<'a>(text: &'a str, key: &'a str) -> Result<Box<dyn Tree + 'a>, Flaw> {
    let parsed = parse_to_ast(without_lone_surrogates(text), &CollectOptions::default(), &JSONC)
        .map_err(|error| (error.range().start, format!("invalid JSON: {}", error.kind())))?;
    let root = match parsed.value {
        None => None,
        Some(ast::Value::Object(root)) => Some(root),
        Some(other) => return Err((other.start(), "expected a JSON object".into())),
    };
    let properties = root.as_ref().map_or(&[][..], |root| &root.properties);
    let table_at = position(properties, key);
    let positions = match table_at.map(|at| &properties[at].value) {
        None | Some(ast::Value::NullKeyword(_)) => HashMap::new(),
        Some(ast::Value::Object(table)) => {
            table.properties.iter().map(|it| it.name.as_str().to_owned()).zip(0..).collect()
        }
        Some(other) => return Err(not_a_table(other.start(), key)),
    };
    let unit = root.as_ref().zip(properties.first()).map_or(Some("  "), |(root, first)| {
        text[root.start()..first.start()].contains('\n').then(|| indentation(text, first.start()))
    });
    Ok(Box::new(Json { text, key, root, table_at, positions, newline: newline(text), unit }))
}

impl<'a> Json<'a> {
    fn table(&self) -> Option<&Object<'a>> {
        self.root.as_ref()?.properties[self.table_at?].value.as_object()
    }

    fn node(&self, name: &str) -> Option<&ast::Value<'a>> {
        Some(&self.table()?.properties[*self.positions.get(name)?].value)
    }

    fn editor(&self) -> Editor<'a> {
        Editor { text: self.text, newline: self.newline, unit: self.unit, splices: Vec::new() }
    }
}

impl Tree for Json<'_> {
    fn top(&self, key: &str) -> Option<Value> {
        let properties = &self.root.as_ref()?.properties;
        Some(to_value(&properties[position(properties, key)?].value))
    }

    fn names(&self) -> Vec<&str> {
        let names =
            self.table().into_iter().flat_map(|table| &table.properties).map(|it| it.name.as_str());
        let are_distinct =
            self.table().is_some_and(|it| it.properties.len() == self.positions.len());
        names
            .zip(0..)
            .filter(|(name, at)| are_distinct || self.positions[*name] == *at)
            .map(|(name, _)| name)
            .collect()
    }

    fn entry(&self, name: &str) -> Option<Value> {
        self.node(name).map(to_value)
    }

    fn holds(&self, name: &str, fields: &Map) -> bool {
        self.node(name).and_then(ast::Value::as_object).is_some_and(|it| spells_table(it, fields))
    }

    fn change(&self, name: &str, old: &Value, new: &Value) -> Option<Vec<Splice>> {
        let mut editor = self.editor();
        editor.replace(self.node(name)?, Some(old), new);
        Some(editor.splices)
    }

    fn edit(&self, edits: &[Edit]) -> Vec<Splice> {
        let Json { text, key, newline, .. } = *self;
        let mut editor = self.editor();
        match (&self.root, self.table()) {
            (_, Some(table)) => editor.patch(table, &Map::new(), edits),
            (Some(root), _) => editor.patch(root, &Map::new(), &[(key, Some(&additions(edits)))]),
            (None, _) => {
                let gap = if text.is_empty() || text.ends_with('\n') { "" } else { newline };
                let root = editor.print(&Value::from_iter([(key, additions(edits))]), Some(""));
                editor.insert(text.len(), format!("{gap}{root}{newline}"));
            }
        }
        editor.splices
    }

    fn unwrapped_servers(&self) -> Map {
        let is_server = |object: &Object| object.get("command").or(object.get("url")).is_some();
        let properties =
            self.root.iter().filter(|_| self.table_at.is_none()).flat_map(|it| &it.properties);
        let servers = properties.filter(|it| it.value.as_object().is_some_and(is_server));
        servers.map(|it| (it.name.as_str().into(), to_value(&it.value))).collect()
    }
}

/// Of two equal keys the last counts, as it does for the agents.
fn position(properties: &[ast::ObjectProp], key: &str) -> Option<usize> {
    properties.iter().rposition(|property| property.name.as_str() == key)
}

struct Editor<'a> {
    text: &'a str,
    newline: &'a str,
    /// One level of indentation; `None` for a file on one line.
    unit: Option<&'a str>,
    splices: Vec<Splice>,
}

impl<'a> Editor<'a> {
    fn patch(&mut self, object: &Object, old: &Map, edits: &[Edit]) {
        let properties = &object.properties;
        // An index pays only for many edits.
        let indexed = properties.iter().filter(|_| edits.len() > 8);
        let index: HashMap<_, _> = indexed.map(|it| it.name.as_str()).zip(0..).collect();
        let find = |key| {
            if index.is_empty() { position(properties, key) } else { index.get(key).copied() }
        };
        let (mut added, mut removed) = (Vec::new(), HashSet::new());
        for &(key, new) in edits {
            match (find(key), new) {
                (Some(at), Some(new)) => self.replace(&properties[at].value, old.get(key), new),
                (Some(_), None) => drop(removed.insert(key)),
                (None, Some(new)) => added.push((key, new)),
                (None, None) => {}
            }
        }
        if added.is_empty() && removed.is_empty() {
            return;
        }
        let mut last_kept = None;
        let first_splice = self.splices.len();
        for property in properties {
            if removed.contains(property.name.as_str()) {
                self.remove(property);
            } else {
                last_kept = Some(property);
            }
        }
        let trailing_comma = properties.last().is_some_and(|last| self.comma_after(last).is_some());
        if let Some(last) = last_kept {
            match (self.comma_after(last), trailing_comma || !added.is_empty()) {
                (Some(comma), false) => self.splices.push((comma..comma + 1, String::new())),
                (None, true) => self.insert(last.end(), ",".into()),
                _ => {}
            }
        }
        let close = object.end() - 1;
        let end = self.text[..close].trim_end().len();
        if !added.is_empty() {
            self.append(object, end, &added, trailing_comma);
        } else if last_kept.is_none() && self.removes_all(first_splice, object.start() + 1, end) {
            self.splices.push((object.start() + 1..close, String::new()));
        }
    }

    fn replace(&mut self, node: &ast::Value, old: Option<&Value>, new: &Value) {
        if let (ast::Value::Object(object), Some(Value::Object(old)), Value::Object(new)) =
            (node, old, new)
        {
            return self.patch(object, old, &difference(old, new));
        }
        if let (ast::Value::Array(list), Some(Value::Array(old)), Value::Array(new)) =
            (node, old, new)
            && old.len() == new.len()
        {
            let items =
                list.elements.iter().zip(old.iter().zip(new)).filter(|(_, (old, new))| old != new);
            return items.for_each(|(item, (old, new))| self.replace(item, Some(old), new));
        }
        if new.is_string() {
            return self.splices.push((node.start()..node.end(), self.print(new, None)));
        }
        let on_one_line = node.as_array().is_some_and(|list| !list.elements.is_empty())
            && !node.text(self.text).contains('\n');
        let text = self.print(new, self.margin(node.start()).filter(|_| !on_one_line));
        self.splices.push((node.start()..node.end(), text));
    }

    /// Takes out a property and its comma, and its lines if nothing else is on them.
    fn remove(&mut self, property: &ast::ObjectProp) {
        let comma = self.comma_after(property);
        let after = self.text[property.end()..].trim_start_matches([' ', '\t', ',']);
        let mut before = self.text[..property.start()].trim_end_matches([' ', '\t']);
        if after.starts_with(['\r', '\n']) {
            before = before
                .strip_suffix('\n')
                .map_or(before, |line| line.strip_suffix('\r').unwrap_or(line));
        } else if before.ends_with('\n') {
            before = &self.text[..property.start()];
        }
        self.splices.push((before.len()..property.end(), String::new()));
        self.splices.extend(comma.map(|at| (at..at + 1, String::new())));
    }

    /// Whether the splices from `first` on leave only blanks between `start` and `end`.
    fn removes_all(&self, first: usize, mut start: usize, end: usize) -> bool {
        self.splices[first..].iter().all(|(range, _)| {
            let kept = &self.text[start.min(range.start)..range.start];
            start = range.end;
            kept.trim().is_empty()
        }) && start >= end
    }

    /// Adds properties at `end`, which is after the object's last value, comma or comment.
    fn append(
        &mut self,
        object: &Object,
        end: usize,
        added: &[(&str, &Value)],
        trailing_comma: bool,
    ) {
        let (text, newline) = (self.text, self.newline);
        let closes_on_own_line = text[end..object.end()].contains('\n');
        let outer = self.margin(object.start()).unwrap_or_default();
        let first = object.properties.first().map(Ranged::start);
        let margin = match first.filter(|&first| text[object.start()..first].contains('\n')) {
            Some(first) => Some(indentation(text, first).to_owned()),
            None if first.is_some() && !closes_on_own_line => None,
            None => {
                self.unit.or(closes_on_own_line.then_some("")).map(|unit| format!("{outer}{unit}"))
            }
        };
        let lead = margin.as_ref().map_or(" ".into(), |margin| format!("{newline}{margin}"));
        let print = |(key, value): &(&str, &Value)| {
            format!("{lead}{}: {}", Value::from(*key), self.print(value, margin.as_deref()))
        };
        let mut addition = added.iter().map(print).collect::<Vec<_>>().join(",");
        if trailing_comma {
            addition.push(',');
        }
        if first.is_none() && margin.is_some() && !closes_on_own_line {
            self.splices.push((end..object.end() - 1, format!("{addition}{newline}{outer}")));
        } else {
            self.insert(end, addition);
        }
    }

    fn comma_after(&self, property: &ast::ObjectProp) -> Option<usize> {
        let mut scanner = Scanner::new(&self.text[property.end()..], &ScannerOptions::default());
        loop {
            match scanner.scan().ok()?? {
                Token::CommentLine(_) | Token::CommentBlock(_) => {}
                Token::Comma => return Some(property.end() + scanner.token_start()),
                _ => return None,
            }
        }
    }

    fn margin(&self, at: usize) -> Option<&'a str> {
        self.unit.map(|_| indentation(self.text, at))
    }

    /// Over several lines that start with `margin`, or without one on a single line.
    fn print(&self, value: &Value, margin: Option<&str>) -> String {
        let (Some(unit), Some(margin)) = (self.unit, margin) else {
            return serde_json::to_string(value).expect(PRINTS);
        };
        let mut printer =
            Serializer::with_formatter(Vec::new(), PrettyFormatter::with_indent(unit.as_bytes()));
        value.serialize(&mut printer).expect(PRINTS);
        String::from_utf8_lossy(&printer.into_inner())
            .replace('\n', &format!("{}{margin}", self.newline))
    }

    fn insert(&mut self, at: usize, text: String) {
        self.splices.push((at..at, text));
    }
}

/// JavaScript writes half of a character that it cut in two as `\ud83d`, and the parser refuses
/// that. It is given a copy with the same offsets instead, which lives as long as the command.
fn without_lone_surrogates(text: &str) -> &str {
    let unit = |at: usize| u16::from_str_radix(text.get(at..at + 6)?.strip_prefix(r"\u")?, 16).ok();
    let (mut copy, mut at) = (None::<String>, 0);
    while let Some(distance) = text.get(at..).and_then(|rest| rest.find('\\')) {
        at += distance;
        at += match (unit(at), unit(at + 6)) {
            (Some(0xd800..0xdc00), Some(0xdc00..0xe000)) => 12,
            (Some(0xd800..0xe000), _) => {
                copy.get_or_insert_with(|| text.into()).replace_range(at..at + 6, r"\ufffd");
                6
            }
            _ => 2,
        };
    }
    copy.map_or(text, |copy| copy.leak())
}

fn indentation(text: &str, at: usize) -> &str {
    let line = &text[line_start(text, at)..];
    &line[..line.len() - line.trim_start_matches([' ', '\t']).len()]
}

fn spells_table(object: &Object, table: &Map) -> bool {
    let mut pairs = object.properties.iter().zip(table);
    object.properties.len() == table.len()
        && pairs.all(|(it, (key, value))| it.name.as_str() == key && spells(&it.value, value))
}

fn spells(node: &ast::Value, value: &Value) -> bool {
    match (node, value) {
        (ast::Value::StringLit(text), Value::String(value)) => text.value == *value,
        (ast::Value::Object(object), Value::Object(table)) => spells_table(object, table),
        (ast::Value::Array(list), Value::Array(items)) => {
            list.elements.len() == items.len()
                && list.elements.iter().zip(items).all(|(node, item)| spells(node, item))
        }
        _ => to_value(node) == *value,
    }
}

fn to_value(node: &ast::Value) -> Value {
    match node {
        ast::Value::StringLit(text) => text.value.as_ref().into(),
        ast::Value::NumberLit(number) => number.value.parse().map_or(Value::Null, Value::Number),
        ast::Value::BooleanLit(flag) => flag.value.into(),
        ast::Value::NullKeyword(_) => Value::Null,
        ast::Value::Array(list) => list.elements.iter().map(to_value).collect(),
        ast::Value::Object(object) => {
            object.properties.iter().map(|it| (it.name.as_str(), to_value(&it.value))).collect()
        }
    }
}
