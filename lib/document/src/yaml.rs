//! Reads YAML, with the place of every field and comment, and prints new fields.

use std::collections::HashMap;
use std::ops::Range;

use serde_json::Number;
use yaml_rust2::parser::{Event, Parser};
use yaml_rust2::scanner::{Marker, TScalarStyle};

use super::json;
use super::node::{Data, Flaw, Form, Node};

const MAX_DEPTH: usize = 100;
/// Aliases of aliases can make a small file mean billions of values.
const MAX_ALIASED_VALUES: usize = 1_000_000;

pub struct Parsed {
    /// The span of a field starts at its key.
    pub root: Node<'static>,
    pub comments: Vec<Range<usize>>,
}

struct Reader<'a> {
    text: &'a str,
    parser: Parser<std::str::Chars<'a>>,
    /// The latest offset that was looked up, and its line and column.
    cursor: (usize, (usize, usize)),
    /// Where the latest token ends.
    end: usize,
    comments: Vec<Range<usize>>,
    anchors: HashMap<usize, Node<'static>>,
    aliased_values: usize,
}

pub fn parse(text: &str) -> Result<Parsed, Flaw> {
    let mut reader = Reader {
        text,
        parser: Parser::new_from_str(text),
        cursor: (0, (1, 0)),
        end: 0,
        comments: Vec::new(),
        anchors: HashMap::new(),
        aliased_values: 0,
    };
    let mut root = None;
    loop {
        match reader.next()? {
            (Event::StreamEnd, _) => break,
            (Event::StreamStart | Event::DocumentStart | Event::DocumentEnd, _) => {}
            first if root.is_none() => root = Some(reader.node(first, 0)?),
            (_, mark) => return Err((reader.offset(mark), "expected one YAML document".into())),
        }
    }
    reader.pass(text.len()..text.len());
    let root = match root {
        Some(root) if root.is_table() => root,
        Some(other) if !other.is_null() => Err((other.span.start, "expected a YAML map".into()))?,
        _ => Node { form: Form::Implied, ..Node::table("", Vec::new()) },
    };
    Ok(Parsed { root, comments: reader.comments })
}

impl Reader<'_> {
    fn next(&mut self) -> Result<(Event, Marker), Flaw> {
        self.parser.next_token().map_err(|error| {
            (self.offset(*error.marker()), format!("invalid YAML: {}", error.info()))
        })
    }

    fn node(
        &mut self,
        (event, mark): (Event, Marker),
        depth: usize,
    ) -> Result<Node<'static>, Flaw> {
        // The mark of a map or list of lines is not at its start, and an empty value has none.
        let mut start = self.end;
        let (data, anchor, form) = match event {
            _ if depth > MAX_DEPTH => Err((start, "the YAML is nested too deeply".into()))?,
            Event::Scalar(text, style, anchor, _) => {
                if !text.is_empty() || style != TScalarStyle::Plain {
                    start = self.offset(mark);
                    self.pass(start..start + scalar_length(&self.text[start..], &text, style));
                }
                (scalar(text, style), anchor, Form::Inline)
            }
            Event::Alias(anchor) => (self.alias(anchor, mark)?, 0, Form::Inline),
            Event::SequenceStart(anchor, _) | Event::MappingStart(anchor, _) => {
                let is_map = matches!(event, Event::MappingStart(..));
                let at = self.offset(mark);
                let is_flow = self.text[at..].starts_with(if is_map { '{' } else { '[' });
                if is_flow {
                    start = at;
                    self.pass(at..at + 1);
                }
                let items = self.items(is_flow, depth)?;
                let data = if is_map { Data::Table(fields(items)?) } else { Data::List(items) };
                (data, anchor, if is_flow { Form::Inline } else { Form::Header })
            }
            _ => Err((start, "invalid YAML".into()))?,
        };
        let node = Node { span: start..self.end, form, ..Node::new("", data) };
        if anchor != 0 {
            self.anchors.insert(anchor, node.clone());
        }
        Ok(node)
    }

    /// Those of a list, or the keys and values of a map in turn.
    fn items(&mut self, is_flow: bool, depth: usize) -> Result<Vec<Node<'static>>, Flaw> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                (Event::SequenceEnd | Event::MappingEnd, mark) => {
                    if is_flow {
                        let at = self.offset(mark);
                        let length = self.text[at..].find([']', '}']).map_or(0, |it| it + 1);
                        self.pass(at..at + length);
                    }
                    return Ok(items);
                }
                first => items.push(self.node(first, depth + 1)?),
            }
        }
    }

    fn alias(&mut self, anchor: usize, mark: Marker) -> Result<Data<'static>, Flaw> {
        fn size(node: &Node) -> usize {
            let (Data::List(items) | Data::Table(items)) = &node.data else { return 1 };
            1 + items.iter().map(size).sum::<usize>()
        }
        let at = self.offset(mark);
        let name = self.text[at..].split([' ', '\t', '\r', '\n', ',', ']', '}']).next();
        self.pass(at..at + name.map_or(0, str::len));
        let node = self.anchors.get(&anchor).ok_or((at, "a YAML value holds itself".into()))?;
        self.aliased_values += size(node);
        if self.aliased_values > MAX_ALIASED_VALUES {
            return Err((at, "the YAML aliases stand for too many values".into()));
        }
        Ok(node.data.clone())
    }

    /// Steps over a token, and notes the comments between it and the one before.
    fn pass(&mut self, token: Range<usize>) {
        while let Some(distance) = self.text.get(self.end..token.start).and_then(|it| it.find('#'))
        {
            let start = self.end + distance;
            self.end = start + self.text[start..].lines().next().map_or(0, str::len);
            self.comments.push(start..self.end);
        }
        self.end = self.end.max(token.end);
    }

    /// A mark's own index counts characters in some places and bytes in others.
    fn offset(&mut self, mark: Marker) -> usize {
        let (wanted, (at, place)) = ((mark.line(), mark.col()), &mut self.cursor);
        while *place > wanted
            && let Some(previous) = self.text[..*at].chars().next_back().filter(|&it| it != '\n')
        {
            (*at, place.1) = (*at - previous.len_utf8(), place.1 - 1);
        }
        while *place < wanted
            && let Some(next) = self.text[*at..].chars().next()
        {
            *at += next.len_utf8();
            *place = if next == '\n' { (place.0 + 1, 0) } else { (place.0, place.1 + 1) };
        }
        *at
    }
}

/// Pairs keys with values. `<<` brings in the fields of other maps, as [`Form::Inherited`].
fn fields(items: Vec<Node<'static>>) -> Result<Vec<Node<'static>>, Flaw> {
    let (mut own, mut inherited, mut items) = (Vec::new(), Vec::new(), items.into_iter());
    while let (Some(key), Some(value)) = (items.next(), items.next()) {
        let (Data::Text(name) | Data::Literal(name)) = key.data else {
            return Err((key.span.start, "a YAML key must be text".into()));
        };
        let span = key.span.start..value.span.end;
        if name == "<<" {
            let maps = if let Data::List(maps) = value.data { maps } else { vec![value] };
            let inherit = |it: &Node<'static>| Node {
                span: span.clone(),
                form: Form::Inherited,
                ..it.clone()
            };
            inherited.extend(maps.iter().rev().flat_map(Node::fields).map(inherit));
        } else {
            own.push(Node { key: name, span, ..value });
        }
    }
    inherited.append(&mut own);
    Ok(inherited)
}

fn scalar(text: String, style: TScalarStyle) -> Data<'static> {
    match text.as_str() {
        _ if style != TScalarStyle::Plain => Data::Text(text.into()),
        "" | "~" | "null" | "Null" | "NULL" => Data::Literal("null".into()),
        "true" | "True" | "TRUE" => Data::Literal("true".into()),
        "false" | "False" | "FALSE" => Data::Literal("false".into()),
        _ if text.parse::<Number>().is_ok_and(|it| it.to_string() == text) => {
            Data::Literal(text.into())
        }
        _ => Data::Text(text.into()),
    }
}

/// Of the scalar that `text` starts with, and that means `value`.
fn scalar_length(text: &str, value: &str, style: TScalarStyle) -> usize {
    let (bytes, mut at) = (text.as_bytes(), 1);
    let (quote, escape) = match style {
        TScalarStyle::DoubleQuoted => (b'"', &br"\"[..]),
        TScalarStyle::SingleQuoted => (b'\'', &b"''"[..]),
        // Without quotes, only white space differs between the text and its value.
        _ => {
            let count = value.chars().filter(|c| !c.is_ascii_whitespace()).count();
            let marks = text.char_indices().filter(|(_, c)| !c.is_ascii_whitespace());
            return marks.take(count).last().map_or(0, |(at, c)| at + c.len_utf8());
        }
    };
    while at < bytes.len() {
        match bytes[at] {
            _ if bytes[at..].starts_with(escape) => at += 2,
            byte if byte == quote => return at + 1,
            _ => at += 1,
        }
    }
    text.len()
}

/// `key: value`. Lines after the first start with `margin` and one `unit` for each level.
pub fn print(field: &Node, margin: &str, unit: &str) -> String {
    let (key, inner) = (key(&field.key), format!("{margin}{unit}"));
    let lines = match &field.data {
        Data::Table(fields) => Vec::from_iter(fields.iter().map(|it| print(it, &inner, unit))),
        Data::List(items) => Vec::from_iter(items.iter().map(|it| format!("- {}", flow(it)))),
        _ => Vec::new(),
    };
    match lines[..] {
        [] => format!("{key}: {}", flow(field)),
        _ => format!("{key}:\n{inner}{}", lines.join(&format!("\n{inner}"))),
    }
}

/// Text is always quoted, since `no` and `1:30` are not text in YAML 1.1.
fn flow(value: &Node) -> String {
    // JSON is YAML, but for what YAML forbids or takes for a line end.
    let escaped = |c: char| match c {
        '\x7f'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}' => {
            format!(r"\u{:04x}", u32::from(c))
        }
        _ => c.into(),
    };
    let text = json::print(value);
    if text.bytes().all(|byte| byte < 0x7f) { text } else { text.chars().map(escaped).collect() }
}

fn key(name: &str) -> String {
    const WORDS: [&str; 9] = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];
    let is_bare = name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
        && !WORDS.iter().any(|word| word.eq_ignore_ascii_case(name));
    if is_bare { name.into() } else { flow(&Node::text("", name)) }
}
