//! Edits TOML's headers and `key = value` lines.

use std::collections::HashSet;
use std::ops::Range;

use super::editor::Editor;
use super::node::{Data, Edits, Form, Node, by_key};
use super::toml::{assignment, dotted, is_assigned};

struct Sections<'a, 'e> {
    editor: &'e mut Editor<'a>,
    /// New `key = value` lines, and where they go.
    lines: Vec<(usize, String)>,
    /// New sections, and where they go.
    sections: Vec<(usize, String)>,
}

pub fn patch(editor: &mut Editor, root: &Node, edits: Edits) {
    let Editor { text, newline, .. } = *editor;
    let mut new = Sections { editor, lines: Vec::new(), sections: Vec::new() };
    new.patch(root, &[], 0, edits);
    // At one offset, lines come before sections, or they would fall into the new section.
    let mut insertions = [new.lines, new.sections].concat();
    if let Some((_, last)) = insertions.iter_mut().find(|(at, _)| *at == text.len()) {
        if text.is_empty() {
            *last = last.trim_start().into();
        } else if !text.ends_with('\n') {
            last.insert(0, '\n');
        }
    }
    insertions.into_iter().for_each(|(at, new)| editor.insert(at, new.replace('\n', newline)));
}

impl Sections<'_, '_> {
    /// The enclosing section's header spells the first `depth` parts of `path`.
    fn patch(&mut self, table: &Node, path: &[&str], depth: usize, edits: Edits) {
        if table.form == Form::Inline {
            self.editor.statement = table.span.start;
            return self.editor.patch(table, edits);
        }
        let depth = if table.form == Form::Dotted { depth } else { path.len() };
        let (present, mut added) = (by_key(table.fields()), Vec::new());
        let gone = HashSet::<_>::from_iter(edits.gone);
        for old in table.fields().iter().filter(|it| gone.contains(&*it.key)) {
            self.remove(old);
        }
        for new in edits.set {
            match present.get(&*new.key) {
                // `list = []` gives way to `[[list]]`.
                Some(old) if old.is_list && old.fields().is_empty() => {
                    self.remove(old);
                    added.push(new);
                }
                Some(old) if old.form == Form::Inline => {
                    self.editor.statement = old.span.start;
                    self.editor.update(old, new);
                }
                Some(old) if old.is_table() && is_section(new) => {
                    let edits = Edits::between(old.fields(), new.fields());
                    let key = if table.is_list { &[][..] } else { &[&*new.key] };
                    self.patch(old, &[path, key].concat(), depth, edits);
                }
                Some(old) => {
                    self.remove(old);
                    added.push(new);
                }
                None => added.push(new),
            }
        }
        if !added.is_empty() {
            self.add(table, path, depth, &added);
        }
    }

    fn remove(&mut self, node: &Node) {
        for lines in self.statements(node, true) {
            let comments = self.editor.comments(lines.clone());
            let kept = comments.iter().flat_map(|comment| [comment, self.editor.newline]);
            self.editor.splice(lines, kept.collect());
        }
    }

    fn add(&mut self, table: &Node, path: &[&str], depth: usize, added: &[&Node]) {
        let end = |deep| self.statements(table, deep).iter().map(|it| it.end).max().unwrap_or(0);
        let (own_end, whole_end) = (end(false), self.after_closing_comments(end(true)));
        let whole_end = if path.is_empty() { self.editor.text.len() } else { whole_end };
        if table.is_list {
            return self.sections.push((whole_end, items(path, added)));
        }
        if table.form == Form::Implied && !path.is_empty() {
            return self.sections.push((whole_end, sections(path, added)));
        }
        for &new in added {
            let path = [path, &[&new.key]].concat();
            if is_section(new) && table.form != Form::Dotted {
                self.sections.push((whole_end, section(&path, new)));
            } else {
                self.lines.push((own_end, assignment(&path[depth..], new) + "\n"));
            }
        }
    }

    /// The whole lines that define `node`; with `deep`, those of the sections below it too.
    fn statements(&self, node: &Node, deep: bool) -> Vec<Range<usize>> {
        let (Data::Table(children) | Data::List(children)) = &node.data else {
            return vec![self.whole_lines(node)];
        };
        let mut statements = match node.form {
            Form::Inline => return vec![self.whole_lines(node)],
            Form::Header if node.is_table() => vec![self.with_blank_line(self.whole_lines(node))],
            _ => Vec::new(),
        };
        for child in children.iter().filter(|child| deep || is_assigned(child)) {
            statements.extend(self.statements(child, deep));
        }
        statements
    }

    fn whole_lines(&self, Node { span, .. }: &Node) -> Range<usize> {
        self.editor.line_start(span.start)..self.editor.line_end(span.end)
    }

    /// `lines`, and the one above them if it is blank.
    fn with_blank_line(&self, lines: Range<usize>) -> Range<usize> {
        let above = self.editor.line_start(lines.start.saturating_sub(1));
        if self.editor.text[above..lines.start].trim().is_empty() {
            above..lines.end
        } else {
            lines
        }
    }

    /// Steps over the comments that close a section, but not over those that head the next.
    fn after_closing_comments(&self, at: usize) -> usize {
        let lines = self.editor.text[at..].split_inclusive('\n');
        let comments = lines.take_while(|line| line.trim_start().starts_with('#'));
        let end = at + comments.map(str::len).sum::<usize>();
        let next = self.editor.text[end..].lines().next();
        if next.is_some_and(|line| !line.trim().is_empty()) { at } else { end }
    }
}

fn section(path: &[&str], table: &Node) -> String {
    let fields = Vec::from_iter(table.fields());
    if table.is_list { items(path, &fields) } else { sections(path, &fields) }
}

/// Each under `[[path]]`. An item has a name, so the first header that it gets is its own.
fn items(path: &[&str], items: &[&Node]) -> String {
    let header = format!("[{}]", dotted(path));
    items.iter().map(|it| section(path, it).replacen(&header, &format!("[{header}]"), 1)).collect()
}

/// The plain fields under a header after a blank line, and then the tables among them.
fn sections(path: &[&str], fields: &[&Node]) -> String {
    let (mut own, mut nested) = (String::new(), String::new());
    for field in fields {
        if is_section(field) {
            nested += &section(&[path, &[&field.key]].concat(), field);
        } else {
            own += &(assignment(&[&field.key], field) + "\n");
        }
    }
    if own.is_empty() { nested } else { format!("\n[{}]\n{own}{nested}", dotted(path)) }
}

fn is_section(node: &Node) -> bool {
    node.form == Form::Implied || !node.fields().is_empty()
}
