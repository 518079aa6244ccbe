//! `NAME=value` files. Nothing in a value is expanded, so a `$` in a secret is safe.

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};

use crate::text::{in_style_of, with_plain_lines};
use crate::{files, line_of};

/// A file that a config names. One that does not exist has no values.
#[derive(Clone)]
pub struct Dotenv {
    pub path: PathBuf,
    pub exists: bool,
    pub values: BTreeMap<String, String>,
    /// The names whose value a shell would run.
    substitutions: HashSet<String>,
}

impl Dotenv {
    pub fn open(path: PathBuf) -> io::Result<Dotenv> {
        let text = files::read_if_present(&path)?;
        Dotenv::of(path, text.as_deref())
    }

    /// As though the file at `path` held `text`.
    pub fn of(path: PathBuf, text: Option<&str>) -> io::Result<Dotenv> {
        let (exists, text) = (text.is_some(), text.unwrap_or_default());
        let values = BTreeMap::from_iter(parse(text).map_err(located(&path))?);
        let runs = |value: &str| {
            value.starts_with("$(") && value.ends_with(')') && !text.contains(&format!("'{value}'"))
        };
        let substitutions = values.iter().filter(|it| runs(it.1)).map(|it| it.0.clone()).collect();
        Ok(Dotenv { path, exists, values, substitutions })
    }

    /// Fails on a line that only says where a secret is, which would be sent as the secret.
    pub(crate) fn value(&self, name: &str, reads_op: bool) -> Result<&str, String> {
        let value = &self.values[name];
        let (what, example) = match value.starts_with("op://") && !reads_op {
            true => ("a 1Password reference", r#""op", "read", "op://…""#),
            false if self.substitutions.contains(name) => ("$(…)", r#""PROGRAM", "ARG""#),
            false => return Ok(value),
        };
        Err(format!(
            "{}: {name} is {what}, but nothing in this file is run. Delete the line, and add to \
             the config: [variables.{name}] command = [{example}]",
            self.path.display()
        ))
    }
}

/// The file's pairs in order; of two with one name, the later should win. A missing file gives
/// [`io::ErrorKind::NotFound`].
pub fn load(path: &Path) -> io::Result<Vec<(String, String)>> {
    parse(&files::read_text(path)?).map_err(located(path))
}

/// A line's number and what is wrong there, and never its text.
type Flaw = (usize, &'static str);

fn located(path: &Path) -> impl Fn(Flaw) -> io::Error {
    move |(line, problem)| {
        io::Error::new(io::ErrorKind::InvalidData, format!("{}:{line}: {problem}", path.display()))
    }
}

pub fn parse(text: &str) -> Result<Vec<(String, String)>, Flaw> {
    Ok(assignments(&with_plain_lines(text))?.into_iter().map(|(pair, _)| pair).collect())
}

/// `text` with these values: in place of a name's last line, or else at the end.
pub fn with_values(text: &str, pairs: &[(String, String)]) -> String {
    let mut plain = with_plain_lines(text);
    let mut pending: BTreeMap<&str, &str> = pairs.iter().map(|(k, v)| (&**k, &**v)).collect();
    for ((name, _), place) in assignments(&plain).unwrap_or_default().into_iter().rev() {
        if let Some(value) = pending.remove(name.as_str()) {
            let export = if plain[place.clone()].starts_with("export ") { "export " } else { "" };
            plain.replace_range(place, &format!("{export}{}", line(&name, value)));
        }
    }
    if !plain.is_empty() && !plain.ends_with('\n') {
        plain.push('\n');
    }
    for (name, value) in pairs.iter().filter(|(name, _)| pending.contains_key(name.as_str())) {
        plain += &(line(name, value) + "\n");
    }
    in_style_of(text, &plain)
}

/// `text` without the lines that set `name`.
pub fn without(text: &str, name: &str) -> String {
    let mut plain = with_plain_lines(text);
    for (_, place) in
        assignments(&plain).unwrap_or_default().into_iter().rev().filter(|it| it.0.0 == name)
    {
        let start = plain[..place.start].trim_end_matches([' ', '\t']).len();
        let end = plain[place.end..].find('\n').map_or(plain.len(), |at| place.end + at + 1);
        plain.replace_range(start..end, "");
    }
    in_style_of(text, &plain)
}

type Assignment = ((String, String), Range<usize>);

/// Each pair, and where it stands without the comment after it.
fn assignments(text: &str) -> Result<Vec<Assignment>, Flaw> {
    let (mut pairs, mut rest) = (Vec::new(), text.trim_start());
    while !rest.is_empty() {
        let fail = |problem| (line_of(text, text.len() - rest.len()), problem);
        let line = first_line(rest);
        let mut length = line.len();
        if !line.starts_with('#') {
            let (left, right) = line.split_once('=').unwrap_or((without_comment(line), ""));
            let name = match left.split_whitespace().collect::<Vec<_>>()[..] {
                [name] | ["export", name] if name.bytes().all(is_name_byte) => name,
                _ => return Err(fail("expected NAME=value")),
            };
            let start = line.len() - right.trim_start().len();
            let (value, end) = match quoted(&rest[start..]).map_err(fail)? {
                Some((value, used)) => {
                    length = start + used + first_line(&rest[start + used..]).len();
                    (value, start + used)
                }
                None => {
                    (without_comment(right).trim().into(), without_comment(line).trim_end().len())
                }
            };
            let at = text.len() - rest.len();
            pairs.push(((name.to_owned(), value), at..at + end));
        }
        rest = rest[length..].trim_start();
    }
    Ok(pairs)
}

/// A line that reads back as this pair, here and in a shell.
pub fn line(name: &str, value: &str) -> String {
    // As it is, a carriage return would be read as a line end.
    if value.contains('\r') {
        let escape =
            |text: String, (code, c): &(char, char)| text.replace(*c, &format!("\\{code}"));
        return format!("{name}=$'{}'", CODES.iter().fold(value.to_owned(), escape));
    }
    if value.bytes().all(|byte| is_name_byte(byte) || b"/:@+=,".contains(&byte)) {
        return format!("{name}={value}");
    }
    if !value.contains('\'') {
        return format!("{name}='{value}'");
    }
    let escaped =
        ESCAPED.iter().fold(value.to_owned(), |text, c| text.replace(*c, &format!("\\{c}")));
    format!("{name}=\"{escaped}\"")
}

/// What a backslash escapes between double quotes. Before anything else it is itself, so that
/// Windows paths survive.
const ESCAPED: [char; 4] = ['\\', '"', '$', '`'];
/// What follows a backslash in `$'…'`, and what the two stand for.
const CODES: [(char, char); 5] =
    [('\\', '\\'), ('\'', '\''), ('r', '\r'), ('n', '\n'), ('t', '\t')];

/// The quoted value that `text` starts with, and its length as written.
fn quoted(text: &str) -> Result<Option<(String, usize)>, &'static str> {
    let Some(quote) = text.chars().next().filter(|c| ['"', '\''].contains(c)) else {
        return Ok(coded(first_line(text)));
    };
    let line = first_line(text).trim_end();
    let (mut value, mut chars) = (String::new(), text.char_indices().skip(1).peekable());
    while let Some((at, c)) = chars.next() {
        if c == quote {
            // How shell scripts put a quote between single quotes.
            let mut idioms = [r"'\''", r#"'"'"'"#].into_iter();
            if let Some(idiom) = idioms.find(|it| text[at..].starts_with(it)) {
                chars.nth(idiom.len() - 2);
                value.push(quote);
                continue;
            }
            let after = text[at + 1..].trim_start_matches([' ', '\t']);
            if after.is_empty() || after.starts_with(['\n', '#']) && !is_inner(line, at, quote) {
                return Ok(Some((value, at + 1)));
            }
            break;
        }
        let escaped =
            chars.next_if(|(_, next)| quote == '"' && c == '\\' && ESCAPED.contains(next));
        value.push(escaped.map_or(c, |(_, next)| next));
    }
    // Quotes inside quotes, as in 'it's', or a last backslash, as in "C:\tmp\".
    let line = if line.ends_with(quote) { line } else { without_comment(line).trim_end() };
    match line[1..].strip_suffix(quote) {
        Some(inside) => Ok(Some((inside.to_owned(), line.len()))),
        None if line[1..].contains(quote) => Ok(None),
        None => Err("a quote is never closed"),
    }
}

/// The same for a shell's `$'…'`. Anything else that starts so is plain text.
fn coded(line: &str) -> Option<(String, usize)> {
    let (mut value, mut chars) = (String::new(), line.strip_prefix("$'")?.chars());
    loop {
        value.push(match chars.next()? {
            '\'' => break,
            '\\' => chars.next().and_then(|next| CODES.iter().find(|(code, _)| *code == next))?.1,
            other => other,
        });
    }
    without_comment(chars.as_str()).trim().is_empty().then_some((value, line.len()))
}

/// Whether the quote at `at` is part of the value, as in `'a'#b'`.
fn is_inner(line: &str, at: usize, quote: char) -> bool {
    line.get(at + 1..).is_some_and(|after| after.starts_with('#') && after.ends_with(quote))
}

fn first_line(text: &str) -> &str {
    text.split_once('\n').map_or(text, |(line, _)| line)
}

/// A comment starts at a `#` that follows a blank.
fn without_comment(text: &str) -> &str {
    let start = text.match_indices('#').find(|(at, _)| text[..*at].ends_with([' ', '\t']));
    start.map_or(text, |(at, _)| &text[..at])
}

fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"_.-".contains(&byte)
}
