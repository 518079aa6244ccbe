//! Edits YAML's indented maps, field by field. What it cannot edit it leaves, and reading the
//! result back shows that.

use std::collections::HashSet;
use std::ops::Range;

use super::editor::Editor;
use super::node::{Edits, Form, Node};
use super::yaml;

struct Blocks<'a, 'e> {
    editor: &'e mut Editor<'a>,
    comments: Vec<Range<usize>>,
    /// One level of indentation.
    unit: &'a str,
    /// Whether the last line ends, or has been given its end.
    is_ended: bool,
}

pub fn patch(editor: &mut Editor, root: &Node, edits: Edits) {
    let text = editor.text;
    let comments = yaml::parse(text).map(|parsed| parsed.comments).unwrap_or_default();
    let maps = root.fields().iter().filter(|it| it.form == Form::Header);
    let margins = maps.flat_map(Node::fields).map(|it| editor.indentation(it.span.start));
    let unit = margins.into_iter().find(|it| !it.is_empty()).unwrap_or("  ");
    let is_ended = text.is_empty() || text.ends_with('\n');
    let mut blocks = Blocks { editor, comments, unit, is_ended };
    if root.form != Form::Inline {
        blocks.patch(root, edits);
    } else if root.fields().is_empty() {
        let fields = Vec::from_iter(edits.set.iter().map(|new| blocks.print(new, "")));
        blocks.replace(root.span.clone(), fields.join(blocks.editor.newline));
    }
}

impl Blocks<'_, '_> {
    fn patch(&mut self, map: &Node, Edits { gone, set }: Edits) {
        let gone = HashSet::<_>::from_iter(gone);
        for old in map.fields().iter().filter(|it| it.form != Form::Inherited) {
            if gone.contains(&*old.key) {
                self.remove(old);
            }
        }
        let mut added = Vec::new();
        for new in set {
            match map.get(&new.key) {
                Some(old) if old.form != Form::Inherited => self.update(old, new),
                _ => added.push(new),
            }
        }
        if !added.is_empty() {
            self.add(map, &added);
        }
    }

    fn update(&mut self, old: &Node, new: &Node) {
        let has_fields = |node: &Node| !node.fields().is_empty();
        if old.form == Form::Header && has_fields(old) && has_fields(new) {
            return self.patch(old, Edits::between(old.fields(), new.fields()));
        }
        // To print `{a: 1}` anew would change the bytes of entries that are not ours.
        if !(new.form == Form::Implied && has_fields(old) && has_fields(new)) {
            let field = self.print(new, self.editor.indentation(old.span.start));
            // An empty value leaves its colon after the span.
            let rest = &self.editor.text[old.span.end..];
            let colon = rest.trim_start_matches(' ').strip_prefix(':');
            let end = old.span.end + colon.map_or(0, |after| rest.len() - after.len());
            self.replace(old.span.start..end, field);
        }
    }

    fn add(&mut self, map: &Node, added: &[&Node]) {
        let Editor { text, newline, .. } = *self.editor;
        let (at, margin) = match map.fields().first() {
            Some(first) => {
                (self.editor.line_end(map.span.end), self.editor.indentation(first.span.start))
            }
            None => (text.len(), ""),
        };
        let mut lines = String::new();
        if at == text.len() && !self.is_ended {
            (lines, self.is_ended) = (newline.into(), true);
        }
        lines.extend(
            added.iter().map(|new| format!("{margin}{}{newline}", self.print(new, margin))),
        );
        self.editor.insert(at, lines);
    }

    fn remove(&mut self, field: &Node) {
        let Editor { text, newline, .. } = *self.editor;
        let lines = self.editor.line_start(field.span.start)..self.editor.line_end(field.span.end);
        let margin = self.editor.indentation(field.span.start);
        let kept = self.comments(&lines).map(|comment| format!("{margin}{comment}{newline}"));
        let kept = kept.collect();
        self.is_ended |= lines.end == text.len();
        self.editor.splice(lines, kept);
    }

    /// The comments in `range` go above what takes its place.
    fn replace(&mut self, range: Range<usize>, replacement: String) {
        let (margin, newline) = (self.editor.indentation(range.start), self.editor.newline);
        let kept: String =
            self.comments(&range).map(|it| format!("{it}{newline}{margin}")).collect();
        self.editor.splice(range, kept + &replacement);
    }

    fn comments(&self, range: &Range<usize>) -> impl Iterator<Item = &str> {
        let [first, end] =
            [range.start, range.end].map(|at| self.comments.partition_point(|it| it.start < at));
        self.comments[first..end].iter().map(|comment| &self.editor.text[comment.clone()])
    }

    fn print(&self, field: &Node, margin: &str) -> String {
        yaml::print(field, margin, self.unit).replace('\n', self.editor.newline)
    }
}
