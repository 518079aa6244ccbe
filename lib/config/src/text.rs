//! Small spellings that several crates need.

pub mod pattern;

/// In lower case.
pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// One word of a command that the user will paste into a shell.
pub fn shell_word(word: &str) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || "-_.:/@+".contains(c);
    if !word.is_empty() && word.chars().all(is_plain) {
        return word.to_owned();
    }
    format!("'{}'", word.replace('\'', r"'\''"))
}

/// A whole such command.
pub fn shell_words(words: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    Vec::from_iter(words.into_iter().map(|word| shell_word(word.as_ref()))).join(" ")
}

/// Such as "1 server" or "2 servers".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Without a byte order mark, and with `\n` for every kind of line end.
pub fn with_plain_lines(text: &str) -> String {
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n")
}

/// `plain`, which has no byte order mark and no CRLF, with those of `original`.
pub fn in_style_of(original: &str, plain: &str) -> String {
    let bom = if original.starts_with('\u{feff}') { "\u{feff}" } else { "" };
    let is_crlf = original.split_once('\n').is_some_and(|(line, _)| line.ends_with('\r'));
    format!("{bom}{}", if is_crlf { plain.replace('\n', "\r\n") } else { plain.into() })
}

/// The names that `typed` may be a misspelling of, the likeliest first.
pub fn nearest_names<'a>(typed: &str, names: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
    let mut near = Vec::from_iter(names.into_iter().filter(|name| likeness(typed, name) > 0.8));
    sort_nearest_first(typed, &mut near);
    near
}

pub fn sort_nearest_first(typed: &str, names: &mut [&str]) {
    names.sort_by(|a, b| likeness(typed, b).total_cmp(&likeness(typed, a)));
}

fn likeness(a: &str, b: &str) -> f64 {
    strsim::jaro_winkler(&a.to_lowercase(), &b.to_lowercase())
}
