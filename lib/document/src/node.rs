//! A value of any syntax: one that was parsed and knows its place, or one to be written.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::collections::HashMap;
use std::ops::Range;

use serde::{Serialize, Serializer};
use serde_json::{Map, Value};

/// The field that names an item of a list.
pub const ITEM_NAME: &str = "name";
/// A table with more fields than this gets an index.
const FEW_FIELDS: usize = 16;

/// An offset into the text, and what is wrong there. It quotes no value.
pub type Flaw = (usize, String);

type Positions = HashMap<String, usize>;

/// Two are equal if they mean the same, whatever their keys, places and the order of tables.
#[derive(Clone)]
pub struct Node<'a> {
    /// Its name in the table that holds it.
    pub key: Cow<'a, str>,
    pub data: Data<'a>,
    /// The value's text, or for [`Form::Header`] the header's.
    pub span: Range<usize>,
    pub form: Form,
    /// Whether this table is written as a list, whose items hold their own names.
    pub is_list: bool,
    /// Boxed, since few nodes have one and a large file has many nodes.
    pub positions: OnceCell<Box<Positions>>,
}

#[derive(Clone)]
pub enum Data<'a> {
    Text(Cow<'a, str>),
    /// A number, a boolean, null or a value that was not looked into, as JSON spells it.
    Literal(Cow<'a, str>),
    List(Vec<Node<'a>>),
    /// Of two equal keys the last counts, as it does for the agents.
    Table(Vec<Node<'a>>),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    /// In one piece, as all of JSON is.
    Inline,
    /// `[table]` or `[[list]]`; in YAML, indented lines.
    Header,
    /// `table.key = 1`.
    Dotted,
    /// Only as the start of longer headers, or not at all.
    Implied,
    /// Only in another map, which YAML's `<<` merges in.
    Inherited,
}

/// What turns one table into another.
pub struct Edits<'a> {
    pub gone: Vec<&'a str>,
    pub set: Vec<&'a Node<'a>>,
}

impl<'a> Node<'a> {
    pub fn new(key: impl Into<Cow<'a, str>>, data: Data<'a>) -> Self {
        let (key, positions) = (key.into(), OnceCell::new());
        Node { key, data, span: 0..0, form: Form::Inline, is_list: false, positions }
    }

    pub fn text(key: impl Into<Cow<'a, str>>, text: impl Into<Cow<'a, str>>) -> Self {
        Node::new(key, Data::Text(text.into()))
    }

    pub fn table(key: impl Into<Cow<'a, str>>, fields: Vec<Node<'a>>) -> Self {
        Node::new(key, Data::Table(fields))
    }

    pub fn from_value(key: &'a str, value: &'a Value) -> Self {
        let data = match value {
            Value::String(text) => Data::Text(text.into()),
            Value::Array(items) => {
                Data::List(items.iter().map(|item| Node::from_value("", item)).collect())
            }
            Value::Object(table) => {
                Data::Table(table.iter().map(|(key, it)| Node::from_value(key, it)).collect())
            }
            other => Data::Literal(other.to_string().into()),
        };
        Node::new(key, data)
    }

    pub fn to_value(&self) -> Value {
        match &self.data {
            Data::Text(text) => text.as_ref().into(),
            Data::Literal(literal) => literal.parse().unwrap_or_default(),
            Data::List(items) => items.iter().map(Node::to_value).collect(),
            Data::Table(_) => self.to_map().into(),
        }
    }

    pub fn to_map(&self) -> Map<String, Value> {
        let pair = |field: &Node| {
            let mut value = field.to_value();
            if self.is_list
                && let Value::Object(item) = &mut value
            {
                item.shift_remove(ITEM_NAME);
            }
            (field.key.to_string(), value)
        };
        self.fields().iter().map(pair).collect()
    }

    /// Null counts as an empty table.
    pub fn expect_table(&self) -> Result<(), Flaw> {
        match self.is_table() || self.is_null() {
            true => Ok(()),
            false => Err((self.span.start, format!("`{}` must map names to servers", self.key))),
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(&self.data, Data::Literal(literal) if literal == "null")
    }

    pub fn is_table(&self) -> bool {
        matches!(self.data, Data::Table(_))
    }

    /// None, unless it is a table.
    pub fn fields(&self) -> &[Node<'a>] {
        if let Data::Table(fields) = &self.data { fields } else { &[] }
    }

    pub fn get(&self, key: &str) -> Option<&Node<'a>> {
        let fields = self.fields();
        if fields.len() <= FEW_FIELDS {
            return fields.iter().rfind(|field| field.key == key);
        }
        let index = || Box::new(fields.iter().map(|it| it.key.to_string()).zip(0..).collect());
        self.positions.get_or_init(index).get(key).map(|&at| &fields[at])
    }
}

impl PartialEq for Node<'_> {
    fn eq(&self, other: &Self) -> bool {
        match (&self.data, &other.data) {
            (Data::Text(a), Data::Text(b)) | (Data::Literal(a), Data::Literal(b)) => a == b,
            (Data::List(a), Data::List(b)) => a == b,
            (Data::Table(a), Data::Table(b)) => {
                if same_keys(a, b) {
                    a == b
                } else {
                    Edits::between(a, b).is_empty()
                }
            }
            _ => false,
        }
    }
}

impl Serialize for Node<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match &self.data {
            Data::Text(text) => out.serialize_str(text),
            Data::Literal(_) => self.to_value().serialize(out),
            Data::List(items) => out.collect_seq(items),
            Data::Table(fields) => out.collect_map(fields.iter().map(|it| (&it.key, it))),
        }
    }
}

impl<'a> Edits<'a> {
    pub fn between(old: &'a [Node], new: &'a [Node]) -> Self {
        let (before, after) = (by_key(old), by_key(new));
        let gone = old.iter().map(|it| &*it.key).filter(|key| !after.contains_key(key));
        let counts = |it: &&Node| std::ptr::eq(after[&*it.key], *it);
        let set = new.iter().filter(counts).filter(|it| before.get(&*it.key) != Some(it));
        Edits { gone: gone.collect(), set: set.collect() }
    }

    pub fn is_empty(&self) -> bool {
        self.gone.is_empty() && self.set.is_empty()
    }
}

pub fn by_key<'a>(fields: &'a [Node<'a>]) -> HashMap<&'a str, &'a Node<'a>> {
    fields.iter().map(|field| (&*field.key, field)).collect()
}

/// Whether the keys come in the same order, as most do, so that no index is needed.
pub fn same_keys(a: &[Node], b: &[Node]) -> bool {
    a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a.key == b.key)
}
