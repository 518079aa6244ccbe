//! Entries with their secrets hidden, for showing.

use std::collections::{HashMap, HashSet};

use config::{Mask, secret};
use serde_json::Value;

/// What to hide besides known secrets and whatever looks like a credential.
#[derive(Clone, Copy)]
pub enum Caution<'a> {
    Usual,
    /// Every env and header value.
    Tables,
    /// Those, and any text but these: it may be a secret that has since changed.
    Unlike(&'a HashSet<&'a str>),
}

/// Numbers the values that it hides, so that a reader can tell a changed one from an equal one.
#[derive(Default)]
pub struct Redactor(HashMap<String, usize>);

impl Redactor {
    pub fn apply(&mut self, entry: &Value, known: &Mask, caution: Caution) -> Value {
        self.value("", entry, known, caution)
    }

    fn value(&mut self, label: &str, value: &Value, known: &Mask, caution: Caution) -> Value {
        let is_table = ["env", "envs", "environment", "headers", "http_headers"].contains(&label);
        match value {
            _ if is_table && !matches!(caution, Caution::Usual) || label == "oauth" => {
                self.all(value)
            }
            Value::Object(_) | Value::Array(_) if secret::is_credential_name(label) => {
                self.all(value)
            }
            Value::Object(table) => table
                .iter()
                .map(|(key, value)| (key, self.value(key, value, known, caution)))
                .collect(),
            Value::Array(items) => {
                let flags =
                    items.iter().map(|item| secret::flag_label(item.as_str().unwrap_or_default()));
                let labelled = [""].into_iter().chain(flags).zip(items);
                labelled.map(|(flag, item)| self.value(flag, item, known, caution)).collect()
            }
            Value::String(text) => match caution {
                Caution::Unlike(safe) if label != "type" && !safe.contains(text.as_str()) => {
                    self.all(value)
                }
                _ => known.hide_suspected(label, text, |secret| self.hide(secret)).into(),
            },
            Value::Number(_) if secret::is_credential_name(label) => self.all(value),
            _ => value.clone(),
        }
    }

    fn all(&mut self, value: &Value) -> Value {
        match value {
            Value::Object(table) => {
                table.iter().map(|(key, value)| (key, self.all(value))).collect()
            }
            Value::Array(items) => items.iter().map(|item| self.all(item)).collect(),
            Value::String(text) => self.hide(text).into(),
            other => self.hide(&other.to_string()).into(),
        }
    }

    fn hide(&mut self, text: &str) -> String {
        let next = self.0.len() + 1;
        format!("<hidden {}>", self.0.entry(text.into()).or_insert(next))
    }
}

/// Every string in `value`.
pub fn texts(value: &Value) -> Vec<&str> {
    match value {
        Value::Object(table) => table.values().flat_map(texts).collect(),
        Value::Array(items) => items.iter().flat_map(texts).collect(),
        _ => value.as_str().into_iter().collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn known_secrets_are_hidden_whole_even_where_they_overlap() {
        let known = Mask::new(["abcd", "abcd-long", "abcd-a", "g$é", "é!!"]);
        let text = r"abcd-lo abcd-long g\$é!! abc".into();
        let masked = Redactor::default().apply(&text, &known, Caution::Usual);
        assert_eq!(masked, "<hidden 1>-lo <hidden 2> <hidden 3> abc");
    }
}
