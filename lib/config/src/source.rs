//! The config's text, and errors that point into it.

use std::collections::HashMap;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;

use toml::de::{DeTable, DeValue};

use crate::Error;
use crate::definition::Fields;
use crate::keys::Table;

pub struct Source {
    pub path: PathBuf,
    text: String,
    /// The line of each key. Only errors need it.
    lines: OnceLock<HashMap<Vec<String>, usize>>,
}

impl Source {
    pub fn new(path: &Path, text: &str) -> Source {
        let text = text.trim_start_matches('\u{feff}').to_owned();
        Source { path: path.into(), text, lines: OnceLock::new() }
    }

    pub fn parse(&self) -> Result<DeValue<'_>, Error> {
        // The parser's own rendering quotes the line, which may hold a secret.
        let table = DeTable::parse(&self.text).map_err(|error| {
            let line = line_of(&self.text, error.span().map_or(0, |span| span.start));
            let path = self.path.display();
            let hint = self.text.lines().nth(line - 1).map_or("", pasted_character);
            Error::Invalid(format!("{path}:{line}: invalid TOML: {}{hint}", error.message()))
        })?;
        Ok(DeValue::Table(table.into_inner()))
    }

    /// Whether the text has `word`, other than as part of a longer name.
    pub fn mentions(&self, word: &str) -> bool {
        let continues = |c: char| c.is_alphanumeric() || c == '_' || c == '-';
        self.text.match_indices(word).any(|(at, _)| {
            !self.text[..at].ends_with(continues)
                && !self.text[at + word.len()..].starts_with(continues)
        })
    }

    pub fn contains(&self, key: &[&str]) -> bool {
        self.line(key).is_some()
    }

    /// `FILE:LINE: KEY`, with the line of the longest part of `key` that the file has.
    pub fn locate(&self, key: &[&str]) -> String {
        let line = (1..=key.len()).rev().find_map(|length| self.line(&key[..length]));
        format!("{}:{}: {}", self.path.display(), line.unwrap_or(1), key.join("."))
    }

    pub fn line(&self, key: &[&str]) -> Option<usize> {
        let lines = self.lines.get_or_init(|| {
            let ends: Vec<usize> = self.text.match_indices('\n').map(|(at, _)| at).collect();
            let (root, mut lines) = (self.parse().ok(), HashMap::new());
            let mut pending: Vec<_> = root.iter().map(|root| (Vec::new(), root)).collect();
            while let Some((path, value)) = pending.pop() {
                for (key, child) in value.as_table().into_iter().flatten() {
                    let path = [&path[..], &[key.get_ref().to_string()]].concat();
                    lines.insert(
                        path.clone(),
                        1 + ends.partition_point(|&at| at < key.span().start),
                    );
                    pending.push((path, child.get_ref()));
                }
            }
            lines
        });
        lines.get(&key.iter().map(|part| part.to_string()).collect::<Vec<_>>()).copied()
    }
}

/// Names a character that comes from a web page, and that an editor shows as an ordinary one.
fn pasted_character(line: &str) -> &'static str {
    let name = |c| match c {
        '\u{a0}' | '\u{202f}' => Some("; the line has a no-break space"),
        '\u{200b}' | '\u{feff}' => Some("; the line has an invisible character"),
        '“' | '”' | '‘' | '’' => Some("; the line has curly quotes"),
        _ => None,
    };
    line.chars().find_map(name).unwrap_or_default()
}

/// A value that knows where it stands, so that a wrong one can say so.
#[derive(Clone, Copy)]
pub struct Node<'a> {
    source: &'a Source,
    parent: Option<&'a Node<'a>>,
    pub key: &'a str,
    pub value: &'a DeValue<'a>,
}

impl<'a> Node<'a> {
    pub fn root(source: &'a Source, value: &'a DeValue<'a>) -> Self {
        Node { source, parent: None, key: "", value }
    }

    pub fn error(&self, message: impl Display) -> Error {
        Error::Invalid(format!("{}: {message}", self.source.locate(&self.path())))
    }

    fn path(&self) -> Vec<&str> {
        let nodes = std::iter::successors(Some(self), |node| node.parent);
        let mut key: Vec<_> = nodes.map(|node| node.key).collect();
        key.pop();
        key.reverse();
        key
    }

    pub fn unknown_key(&self, known: &[&str]) -> Error {
        // A line that is appended to a server lands in its last sub-table.
        let is_below_server = self.path().iter().rev().skip(3).any(|key| *key == "servers");
        if is_below_server && Fields::keys().iter().any(|key| key.name == self.key) {
            return self.error("unknown key here; it belongs in the server's own table");
        }
        match did_you_mean(self.key, known.iter().copied()).as_str() {
            "" => self.error(format_args!("unknown key; expected one of: {}", known.join(", "))),
            hint => self.error(format_args!("unknown key{hint}")),
        }
    }

    pub fn expected(&self, what: &str) -> Error {
        self.error(format_args!("expected {what}, found {}", self.value.type_str()))
    }

    pub fn children(&'a self) -> Result<impl Iterator<Item = Node<'a>>, Error> {
        let table = self.value.as_table().ok_or_else(|| self.expected("a table"))?;
        Ok(table.iter().map(|(key, value)| Node {
            source: self.source,
            parent: Some(self),
            key: key.get_ref(),
            value: value.get_ref(),
        }))
    }

    pub fn file(&self) -> &Path {
        &self.source.path
    }

    pub fn is_false(&self) -> bool {
        self.value.as_bool() == Some(false)
    }

    pub fn flag(&self) -> Result<bool, Error> {
        self.value.as_bool().ok_or_else(|| self.expected("true or false"))
    }

    pub fn number<T: TryFrom<u64>>(&self, what: &str) -> Result<T, Error> {
        let digits = self.value.as_integer().ok_or_else(|| self.expected(what))?;
        let number = u64::from_str_radix(digits.as_str(), digits.radix()).ok();
        let fitting = number.and_then(|number| number.try_into().ok());
        fitting.ok_or_else(|| self.error(format_args!("out of range for {what}")))
    }

    pub fn seconds(&self) -> Result<Duration, Error> {
        match self.value.as_float() {
            Some(number) => {
                let seconds = number.as_str().parse().ok().filter(|it| *it <= f64::from(u32::MAX));
                let duration = seconds.and_then(|it| Duration::try_from_secs_f64(it).ok());
                duration.ok_or_else(|| self.error("out of range for seconds"))
            }
            None => Ok(Duration::from_secs(self.number::<u32>("seconds")?.into())),
        }
    }

    pub fn string(&self) -> Result<String, Error> {
        self.value.as_str().map(str::to_owned).ok_or_else(|| self.expected("a string"))
    }

    /// A string, or a number or boolean standing for one, as in `PORT = 8080`.
    pub fn word(&self) -> Result<String, Error> {
        match self.value {
            DeValue::Integer(number) => Ok(number.to_string()),
            DeValue::Float(number) => Ok(number.as_str().into()),
            DeValue::Boolean(flag) => Ok(flag.to_string()),
            _ => self.string(),
        }
    }

    pub fn words(&self) -> Result<Vec<String>, Error> {
        let items = self.value.as_array().ok_or_else(|| self.expected("a list of strings"))?;
        items.iter().map(|item| Node { value: item.get_ref(), ..*self }.word()).collect()
    }

    /// Whole days, or a text such as "12h" or "2 weeks".
    pub fn age(&self) -> Result<Duration, Error> {
        const DAY: u64 = 24 * 60 * 60;
        const UNITS: [(&str, u64); 5] =
            [("days", DAY), ("weeks", 7 * DAY), ("hours", 3600), ("minutes", 60), ("seconds", 1)];
        let wrong = || self.error("expected whole days, or a text such as \"12h\" or \"2w\"");
        let text = self.word().map_err(|_| wrong())?.to_ascii_lowercase();
        let unit = text.trim().trim_start_matches(|c: char| c.is_ascii_digit());
        let count = text.trim().strip_suffix(unit).and_then(|digits| digits.parse::<u32>().ok());
        let seconds = UNITS.iter().find(|(name, _)| name.starts_with(unit.trim_start()));
        let (count, (_, seconds)) = count.zip(seconds).ok_or_else(wrong)?;
        Ok(Duration::from_secs(u64::from(count) * seconds))
    }

    pub fn choice<T: Copy>(&self, choices: &[(&str, T)]) -> Result<T, Error> {
        let word = self.string()?;
        let found = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(&word));
        found.map(|(_, value)| *value).ok_or_else(|| {
            let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
            let hint = did_you_mean(&word, names.iter().copied());
            self.error(format_args!("must be one of: {}{hint}", names.join(", ")))
        })
    }
}

/// The line, from 1, that holds the byte at `offset`.
pub fn line_of(text: &str, offset: usize) -> usize {
    1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count()
}

/// "; did you mean 'NAME'?", or nothing when no name is near.
pub fn did_you_mean<'a>(typed: &str, names: impl IntoIterator<Item = &'a str>) -> String {
    let nearest = crate::text::nearest_names(typed, names);
    nearest.first().map(|name| format!("; did you mean '{name}'?")).unwrap_or_default()
}
