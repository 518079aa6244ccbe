//! Splices into a text, and what lies between its tokens: blanks, line ends and comments.

use std::ops::Range;

use super::node::Node;
use super::syntax::Syntax;
use super::{json, toml};
use crate::text::newline;

pub const BLANKS: [char; 2] = [' ', '\t'];
pub const LINE_ENDS: [char; 2] = ['\r', '\n'];

pub struct Editor<'a> {
    pub text: &'a str,
    pub syntax: Syntax,
    pub newline: &'static str,
    /// One level of indentation, where new values may take several lines.
    pub unit: Option<&'a str>,
    /// In TOML, a place on the first line of the `key = value` that is being edited.
    pub statement: usize,
    /// Parts of the text, and what takes their place.
    splices: Vec<(Range<usize>, String)>,
}

impl<'a> Editor<'a> {
    pub fn new(text: &'a str, syntax: Syntax, root: &Node) -> Self {
        let newline = newline(text);
        let mut editor =
            Editor { text, syntax, newline, unit: None, statement: 0, splices: Vec::new() };
        if syntax.is_json() {
            editor.unit = match root.fields() {
                [] => Some("  "),
                _ => editor.margin_of(root),
            };
        }
        editor
    }

    pub fn insert(&mut self, at: usize, text: String) {
        self.splice(at..at, text);
    }

    pub fn splice(&mut self, range: Range<usize>, replacement: String) {
        self.splices.push((range, replacement));
    }

    /// Like [`Editor::splice`], but the comments in `range` stay, on lines of their own.
    pub fn splice_code(&mut self, range: Range<usize>, replacement: String) {
        let comments = self.comments(range.clone());
        if !comments.is_empty() {
            // Before TOML 1.1, an inline table cannot hold a line end.
            let in_place = !self.syntax.is_toml() || self.starts_line(range.start);
            let margin = self.indentation(if in_place { range.start } else { self.statement });
            let line_end = format!("{}{margin}", self.newline);
            let mut lines = comments.join(&line_end);
            if !(in_place && replacement.is_empty() && self.ends_line(range.end)) {
                lines += &line_end;
            }
            let above = self.line_start(self.statement) + margin.len();
            self.insert(if in_place { range.start } else { above }, lines);
        }
        self.splice(range, replacement);
    }

    pub fn finish(mut self, bom: &str) -> String {
        // An insertion goes before a removal that starts at the same place.
        self.splices
            .sort_by_cached_key(|(range, _)| 2 * range.start + usize::from(!range.is_empty()));
        let (mut edited, mut done) = (String::with_capacity(self.text.len()) + bom, 0);
        for (range, replacement) in self.splices {
            edited += &self.text[done..range.start.max(done)];
            edited += &replacement;
            done = range.end.max(done);
        }
        edited + &self.text[done..]
    }

    /// Over several lines that start with `margin`, or without one on a single line.
    pub fn print(&self, value: &Node, margin: Option<&str>) -> String {
        match self.unit.zip(margin) {
            _ if self.syntax.is_toml() => toml::print(value),
            None => json::print(value),
            Some((unit, margin)) => {
                json::print_pretty(value, unit).replace('\n', &format!("{}{margin}", self.newline))
            }
        }
    }

    /// The indentation of the first item in these brackets, if it is not on their first line.
    pub fn margin_of(&self, brackets: &Node) -> Option<&'a str> {
        let first = self.next_token(brackets.span.start + 1);
        self.text[brackets.span.start..first].contains(LINE_ENDS).then(|| self.indentation(first))
    }

    pub fn line_start(&self, at: usize) -> usize {
        self.text[..at].rfind('\n').map_or(0, |end| end + 1)
    }

    /// Where the next line starts.
    pub fn line_end(&self, at: usize) -> usize {
        self.text[at..].find('\n').map_or(self.text.len(), |distance| at + distance + 1)
    }

    pub fn indentation(&self, at: usize) -> &'a str {
        let start = self.line_start(at);
        &self.text[start..self.after_blanks(start)]
    }

    pub fn starts_line(&self, at: usize) -> bool {
        self.text[..self.before_blanks(at)].ends_with(LINE_ENDS)
    }

    pub fn ends_line(&self, at: usize) -> bool {
        self.text[self.after_blanks(at)..].starts_with(LINE_ENDS)
    }

    pub fn before_blanks(&self, at: usize) -> usize {
        self.text[..at].trim_end_matches(BLANKS).len()
    }

    pub fn after_blanks(&self, at: usize) -> usize {
        self.text.len() - self.text[at..].trim_start_matches(BLANKS).len()
    }

    fn after_space(&self, at: usize) -> usize {
        let is_space = |c: char| c.is_whitespace() || c == '\u{feff}';
        self.text.len() - self.text[at..].trim_start_matches(is_space).len()
    }

    pub fn next_token(&self, at: usize) -> usize {
        self.after_space(self.after_comments(at))
    }

    /// The end of the last comment before the next token, or `at`.
    pub fn after_comments(&self, mut at: usize) -> usize {
        while let Some(end) = self.comment_end(self.after_space(at)) {
            at = end;
        }
        at
    }

    /// The same, for those that start on this line.
    pub fn after_comments_in_line(&self, mut at: usize) -> usize {
        while let Some(end) = self.comment_end(self.after_blanks(at)) {
            at = end;
        }
        at
    }

    /// `range` must start outside any string or comment.
    pub fn comments(&self, range: Range<usize>) -> Vec<&'a str> {
        let (mut comments, mut at) = (Vec::new(), range.start);
        while at < range.end {
            at = match self.text.as_bytes()[at] {
                b'"' | b'\'' => at + string_length(&self.text.as_bytes()[at..], self.syntax),
                _ => match self.comment_end(at) {
                    Some(end) => {
                        comments.push(&self.text[at..end]);
                        end
                    }
                    None => at + 1,
                },
            };
        }
        comments
    }

    fn comment_end(&self, at: usize) -> Option<usize> {
        let rest = self.text.get(at..)?;
        let length = match rest.as_bytes() {
            [b'#', ..] | [b'/', b'/', ..] => rest.find(LINE_ENDS).unwrap_or(rest.len()),
            [b'/', b'*', ..] => rest[2..].find("*/")? + 4,
            _ => return None,
        };
        Some(at + length)
    }
}

/// Of the string that `text` starts with, in any of TOML's four kinds. JSON's are like them.
fn string_length(text: &[u8], syntax: Syntax) -> usize {
    let quote = text[0];
    let fence = &text[..if text.starts_with(&[quote; 3]) { 3 } else { 1 }];
    let (mut at, has_escapes) = (fence.len(), quote == b'"' || !syntax.is_toml());
    while at < text.len() && !text[at..].starts_with(fence) {
        at += if has_escapes && text[at] == b'\\' { 2 } else { 1 };
    }
    // A long string may end in quotes of its own.
    at + text.iter().skip(at).take_while(|&&byte| byte == quote).count()
}
