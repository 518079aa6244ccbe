//! `NAME=value` files. Nothing in a value is expanded, so a `$` in a secret is safe.

use std::io;
use std::path::Path;

use crate::{files, line_of};

/// The file's pairs in order; of two with one name, the later should win. A missing file gives
/// [`io::ErrorKind::NotFound`].
pub fn load(path: &Path) -> io::Result<Vec<(String, String)>> {
    parse(&files::read_text(path)?).map_err(|(line, problem)| {
        io::Error::new(io::ErrorKind::InvalidData, format!("{}:{line}: {problem}", path.display()))
    })
}

/// An error gives the line's number and never its text.
pub fn parse(text: &str) -> Result<Vec<(String, String)>, (usize, &'static str)> {
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    let (mut pairs, mut rest) = (Vec::new(), text.trim_start());
    while !rest.is_empty() {
        let fail = |problem| (line_of(&text, text.len() - rest.len()), problem);
        let line = first_line(rest);
        let mut length = line.len();
        if !line.starts_with('#') {
            let (left, right) = line.split_once('=').unwrap_or((without_comment(line), ""));
            let name = match left.split_whitespace().collect::<Vec<_>>()[..] {
                [name] | ["export", name] if name.bytes().all(is_name_byte) => name,
                _ => return Err(fail("expected NAME=value")),
            };
            let start = line.len() - right.trim_start().len();
            let value = match quoted(&rest[start..]).map_err(fail)? {
                Some((value, used)) => {
                    length = start + used + first_line(&rest[start + used..]).len();
                    value
                }
                None => without_comment(right).trim().to_owned(),
            };
            pairs.push((name.to_owned(), value));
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
