//! Reads TOML, and prints new keys and values.

use serde_json::Value;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::json;
use super::node::{Data, Flaw, Form, ITEM_NAME, Node};

pub fn parse(text: &str) -> Result<Node<'_>, Flaw> {
    let root = DeTable::parse(text).map_err(|error| {
        (error.span().map_or(0, |span| span.start), format!("invalid TOML: {}", error.message()))
    })?;
    Ok(Node { form: Form::Implied, ..Node::table("", fields(text, root.into_inner())?) })
}

/// Each top-level list whose items all have a name becomes a table of them.
pub fn with_lists_as_tables(mut root: Node) -> Node {
    let Data::Table(lists) = &mut root.data else { return root };
    for list in lists {
        let Data::List(items) = &mut list.data else { continue };
        let names = items.iter().map(|item| match &item.get(ITEM_NAME)?.data {
            Data::Text(name) => Some(name.clone()),
            _ => None,
        });
        let Some(names) = names.collect::<Option<Vec<_>>>() else { continue };
        let named = items.drain(..).zip(names).map(|(item, key)| Node { key, ..item });
        (list.data, list.is_list) = (Data::Table(named.collect()), true);
        if list.form == Form::Header {
            list.form = Form::Implied;
        }
    }
    root
}

fn fields<'a>(text: &str, table: DeTable<'a>) -> Result<Vec<Node<'a>>, Flaw> {
    table
        .into_iter()
        .map(|(key, it)| Ok(Node { key: key.into_inner(), ..node(text, it)? }))
        .collect()
}

fn node<'a>(text: &str, value: Spanned<DeValue<'a>>) -> Result<Node<'a>, Flaw> {
    let span = value.span();
    let literal = |value: Value| Data::Literal(value.to_string().into());
    let no_number = || (span.start, "invalid TOML: not a number, or out of range".to_owned());
    let data = match value.into_inner() {
        DeValue::String(text) => Data::Text(text),
        DeValue::Boolean(flag) => literal(flag.into()),
        DeValue::Table(table) => Data::Table(fields(text, table)?),
        DeValue::Array(items) => {
            Data::List(items.into_iter().map(|it| node(text, it)).collect::<Result<_, _>>()?)
        }
        // The parser leaves a number's digits to us.
        DeValue::Integer(it) => {
            literal(i64::from_str_radix(it.as_str(), it.radix()).map_err(|_| no_number())?.into())
        }
        // JSON has no value for these two.
        DeValue::Float(it)
            if ["inf", "nan"].contains(&it.as_str().trim_start_matches(['+', '-'])) =>
        {
            Data::Text(it.as_str().to_owned().into())
        }
        DeValue::Datetime(_) => Data::Text(text[span.clone()].to_owned().into()),
        DeValue::Float(it) => {
            let digits = it.as_str().trim_start_matches('+');
            literal(Value::Number(digits.parse().map_err(|_| no_number())?))
        }
    };
    // A table with neither brackets nor a header has the span of its key.
    let form = match (&data, text.as_bytes()[span.start]) {
        (Data::List(items), _) if items.iter().any(|it| it.form == Form::Header) => Form::Header,
        (Data::Table(_), b'[') => Form::Header,
        (Data::Table(_), b'{') => Form::Inline,
        (Data::Table(fields), _) if fields.iter().any(is_assigned) => Form::Dotted,
        (Data::Table(_), _) => Form::Implied,
        _ => Form::Inline,
    };
    Ok(Node { span, form, ..Node::new("", data) })
}

/// Whether it stands in `key = value` lines of its table's section.
pub fn is_assigned(node: &Node) -> bool {
    matches!(node.form, Form::Inline | Form::Dotted)
}

/// On one line.
pub fn print(value: &Node) -> String {
    match &value.data {
        Data::List(items) => format!("[{}]", Vec::from_iter(items.iter().map(print)).join(", ")),
        Data::Table(fields) if !fields.is_empty() => {
            let pairs = fields.iter().map(|field| assignment(&[&field.key], field));
            format!("{{ {} }}", Vec::from_iter(pairs).join(", "))
        }
        // JSON's strings are TOML's too, but for DEL, and they never span lines.
        _ => json::print(value).replace('\x7f', r"\u007f"),
    }
}

pub fn assignment(path: &[&str], value: &Node) -> String {
    format!("{} = {}", dotted(path), print(value))
}

pub fn dotted(path: &[&str]) -> String {
    let is_bare = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
    let spell = |&key: &&str| match !key.is_empty() && key.bytes().all(is_bare) {
        true => key.to_owned(),
        false => print(&Node::text("", key)),
    };
    Vec::from_iter(path.iter().map(spell)).join(".")
}
