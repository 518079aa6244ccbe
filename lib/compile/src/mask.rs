//! Entries with their secrets hidden, for showing.

use std::collections::HashMap;

use config::secret;
use serde_json::Value;

use crate::sort;

/// What to hide besides known secrets and whatever looks like a credential.
#[derive(Clone, Copy)]
pub enum Caution<'a> {
    Usual,
    /// Every env and header value.
    Tables,
    /// Those, and any text that this entry lacks: it may be a secret that has since changed.
    Unlike(&'a Value),
}

/// Numbers the values that it hides, so that a reader can tell a changed one from an equal one.
#[derive(Default)]
pub struct Mask(HashMap<String, usize>);

impl Mask {
    pub fn apply(&mut self, entry: &Value, known: &[String], caution: Caution) -> Value {
        self.value("", entry, known, caution)
    }

    fn value(&mut self, label: &str, value: &Value, known: &[String], caution: Caution) -> Value {
        let is_table = ["env", "environment", "headers", "http_headers"].contains(&label);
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
                Caution::Unlike(other) if label != "type" && !mentions(other, text) => {
                    self.all(value)
                }
                _ => self.text(label, text, known).into(),
            },
            Value::Number(_) if secret::is_credential_name(label) => self.all(value),
            _ => value.clone(),
        }
    }

    fn text(&mut self, label: &str, text: &str, known: &[String]) -> String {
        let mut spans: Vec<_> =
            secret::suspect(label, text).into_iter().map(|found| found.range).collect();
        for secret in known.iter().filter(|secret| secret.len() <= text.len()) {
            // A `$` may have been written `\$`.
            for spelling in [secret.as_str(), &secret.replace('$', r"\$")] {
                spans.extend(text.match_indices(spelling).map(|(at, found)| at..at + found.len()));
            }
        }
        sort(&mut spans, |span| span.start);
        let (mut masked, mut done) = (String::new(), 0);
        for span in spans {
            if span.start >= done {
                masked += &text[done..span.start];
                masked += &self.hide(&text[span.clone()]);
            }
            done = done.max(span.end);
        }
        masked + &text[done..]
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

fn mentions(value: &Value, text: &str) -> bool {
    match value {
        Value::Object(table) => table.values().any(|value| mentions(value, text)),
        Value::Array(items) => items.iter().any(|item| mentions(item, text)),
        _ => value == text,
    }
}
