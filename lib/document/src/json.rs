//! Reads JSON and its dialects, and prints new values.

use std::fmt;

use jsonc_parser::ast::{self, ObjectPropName};
use jsonc_parser::common::Ranged;
use jsonc_parser::{CollectOptions, ParseOptions, parse_to_ast};
use serde::de::{MapAccess, Visitor};
use serde::{Deserializer as _, Serialize};
use serde_json::ser::{PrettyFormatter, Serializer};
use serde_json::value::RawValue;
use serde_json::{Deserializer, Number};

use super::node::{Data, Flaw, Form, Node};
use super::syntax::Syntax;

const PRINTS: &str = "printing to memory cannot fail";

pub fn parse(text: &str, syntax: Syntax) -> Result<Node<'_>, Flaw> {
    parse_at(0, text, syntax)
}

/// Parses only the tables that `paths` lead to. Each value beside the way there is checked, and
/// becomes one [`Data::Literal`]. `None` for anything but an object in plain JSON.
pub fn parse_tables<'a>(text: &'a str, paths: &[Vec<String>]) -> Option<Node<'a>> {
    let paths = Vec::from_iter(paths.iter().map(Vec::as_slice));
    tables_in(text, text.trim_matches([' ', '\t', '\r', '\n']), &paths)
}

/// `object` is a part of `text`.
fn tables_in<'a>(text: &str, object: &'a str, paths: &[&[String]]) -> Option<Node<'a>> {
    let start = |part: &str| part.as_ptr().addr() - text.as_ptr().addr();
    let span = |part: &str| start(part)..start(part) + part.len();
    if paths.iter().any(|path| path.is_empty()) {
        return parse_at(start(object), object, Syntax::StrictJson).ok();
    }
    let (mut reader, mut fields) = (Deserializer::from_str(object), Vec::new());
    for (key, value) in reader.deserialize_map(RawFields).ok()? {
        let below = Vec::from_iter(paths.iter().filter(|it| it[0] == key).map(|it| &it[1..]));
        let field = match !below.is_empty() && value.starts_with('{') {
            true => tables_in(text, value, &below)?,
            false => Node { span: span(value), ..Node::new("", Data::Literal(value.into())) },
        };
        fields.push(Node { key: key.into(), ..field });
    }
    reader.end().ok()?;
    Some(Node { span: span(object), ..Node::table("", fields) })
}

/// Reads an object's keys, repeated ones too, each with its value's text.
struct RawFields;

impl<'a> Visitor<'a> for RawFields {
    type Value = Vec<(String, &'a str)>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<M: MapAccess<'a>>(self, mut map: M) -> Result<Self::Value, M::Error> {
        let mut fields = Vec::new();
        while let Some((key, value)) = map.next_entry::<_, &RawValue>()? {
            fields.push((key, value.get()));
        }
        Ok(fields)
    }
}

/// `text` starts at `offset` of its file.
fn parse_at(offset: usize, text: &str, syntax: Syntax) -> Result<Node<'_>, Flaw> {
    let (is_lenient, is_json5) = (syntax != Syntax::StrictJson, syntax == Syntax::Json5);
    let options = ParseOptions {
        allow_comments: is_lenient,
        allow_trailing_commas: is_lenient,
        allow_missing_commas: false,
        allow_loose_object_property_names: is_json5,
        allow_single_quoted_strings: is_json5,
        allow_hexadecimal_numbers: is_json5,
        allow_unary_plus_numbers: is_json5,
        allow_bare_decimal_point_numbers: is_json5,
        allow_non_finite_numbers: is_json5,
        allow_extended_string_escapes: is_json5,
    };
    let parsed = parse_to_ast(without_lone_surrogates(text), &CollectOptions::default(), &options)
        .map_err(|error| (error.range().start, format!("invalid JSON: {}", error.kind())))?;
    match parsed.value {
        None => Ok(Node { form: Form::Implied, ..Node::table("", Vec::new()) }),
        Some(root @ ast::Value::Object(_)) => Ok(node(root, offset)),
        Some(other) => Err((other.start(), "expected a JSON object".into())),
    }
}

fn node(value: ast::Value<'_>, offset: usize) -> Node<'_> {
    let span = offset + value.start()..offset + value.end();
    let data = match value {
        ast::Value::StringLit(text) => Data::Text(text.value),
        ast::Value::NumberLit(literal) => number(literal.value),
        ast::Value::BooleanLit(flag) => Data::Literal(flag.value.to_string().into()),
        ast::Value::NullKeyword(_) => Data::Literal("null".into()),
        ast::Value::Array(list) => {
            Data::List(list.elements.into_iter().map(|it| node(it, offset)).collect())
        }
        ast::Value::Object(table) => {
            Data::Table(table.properties.into_iter().map(|it| field(it, offset)).collect())
        }
    };
    Node { span, ..Node::new("", data) }
}

/// In the spelling that it has as a `Value`, so that it is equal after a round trip.
fn number(text: &str) -> Data<'_> {
    if text.bytes().all(|byte| byte.is_ascii_digit()) {
        return Data::Literal(text.into());
    }
    let hexadecimal = || i64::from_str_radix(&text.to_lowercase().replace("0x", ""), 16).ok();
    let decimal = || Number::from_f64(text.parse().ok()?);
    match text.parse().ok().or_else(decimal).or_else(|| hexadecimal().map(Number::from)) {
        Some(number) => Data::Literal(number.to_string().into()),
        // JSON has no value for `Infinity` and `NaN`.
        None => Data::Text(text.into()),
    }
}

fn field(property: ast::ObjectProp<'_>, offset: usize) -> Node<'_> {
    let key = match property.name {
        ObjectPropName::String(name) => name.value,
        ObjectPropName::Word(name) => name.value.into(),
    };
    Node { key, ..node(property.value, offset) }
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

pub fn quoted(text: &str) -> String {
    print(&Node::text("", text))
}

pub fn print(value: &Node) -> String {
    serde_json::to_string(value).expect(PRINTS)
}

pub fn print_pretty(value: &Node, unit: &str) -> String {
    let mut printer =
        Serializer::with_formatter(Vec::new(), PrettyFormatter::with_indent(unit.as_bytes()));
    value.serialize(&mut printer).expect(PRINTS);
    String::from_utf8(printer.into_inner()).expect(PRINTS)
}
