//! Edits what stands between brackets, in JSON and TOML alike: item by item, so that comments stay
//! beside their items, and following the file's own indentation and commas.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use super::editor::{Editor, LINE_ENDS};
use super::node::{Data, Edits, Form, Node, by_key, same_keys};
use super::{json, toml};

/// How far ahead an item is looked for in the old list. It keeps the time linear.
const LOOKAHEAD: usize = 64;

/// What becomes of one pair of brackets.
#[derive(Default)]
struct Layout<'a> {
    /// Where each present value ends, and whether it stays.
    present: Vec<(usize, bool)>,
    /// New items of a list, each with the position of the present one that it comes before.
    inserted: Vec<(usize, &'a Node<'a>)>,
    /// New last items, each with what stands before its value.
    appended: Vec<(String, &'a Node<'a>)>,
}

/// A present item, from its key to its value's end.
struct Item {
    span: Range<usize>,
    comma: Option<usize>,
    stays: bool,
}

impl Item {
    fn end_with_comma(&self) -> usize {
        self.comma.map_or(self.span.end, |comma| comma + 1)
    }
}

impl Editor<'_> {
    pub fn update(&mut self, old: &Node, new: &Node) {
        match (&old.data, &new.data) {
            (Data::Table(before), Data::Table(after)) => {
                if same_keys(before, after) && before.iter().all(|it| it.form == Form::Inline) {
                    before.iter().zip(after).for_each(|(old, new)| self.update(old, new));
                } else {
                    self.patch(old, Edits::between(before, after));
                }
            }
            _ if old == new => {}
            (Data::List(before), Data::List(after)) => self.relist(old, before, after),
            (_, Data::Text(_)) => self.splice_code(old.span.clone(), self.print(new, None)),
            _ => {
                let text = self.print(new, self.unit.map(|_| self.indentation(old.span.start)));
                self.splice_code(old.span.clone(), text);
            }
        }
    }

    /// A JSON text of blanks and comments gets its object here.
    pub fn patch_root(&mut self, root: &Node, edits: Edits) {
        if root.form == Form::Inline {
            return self.patch(root, edits);
        }
        let Editor { text, newline, .. } = *self;
        let gap = if text.is_empty() || text.ends_with('\n') { "" } else { newline };
        let root = self.print(&Node::table("", edits.set.into_iter().cloned().collect()), Some(""));
        self.insert(text.len(), format!("{gap}{root}{newline}"));
    }

    pub fn patch(&mut self, table: &Node, edits: Edits) {
        let mut layout = Layout::default();
        self.plan_fields(table, "", edits, &mut layout);
        layout.present.sort_by_cached_key(|(end, _)| *end);
        self.lay_out(table, layout);
    }

    /// `prefix` is what the keys of a dotted table start with.
    fn plan_fields<'a>(
        &mut self,
        table: &'a Node,
        prefix: &str,
        Edits { gone, set }: Edits<'a>,
        layout: &mut Layout<'a>,
    ) {
        let (gone, present) = (HashSet::<_>::from_iter(gone), by_key(table.fields()));
        let changed = HashMap::<_, _>::from_iter(set.iter().map(|&new| (&*new.key, new)));
        let mut added = Vec::from_iter(set.iter().filter(|new| !present.contains_key(&*new.key)));
        for old in table.fields() {
            match changed.get(&*old.key) {
                None => layout.record(old, !gone.contains(&*old.key)),
                Some(new) if old.form == Form::Inline => {
                    self.update(old, new);
                    layout.record(old, true);
                }
                Some(new) if new.fields().is_empty() => {
                    added.push(new);
                    layout.record(old, false);
                }
                Some(new) => {
                    let prefix = format!("{prefix}{}.", toml::dotted(&[&old.key]));
                    let edits = Edits::between(old.fields(), new.fields());
                    self.plan_fields(old, &prefix, edits, layout);
                }
            }
        }
        let label = |key: &str| match self.syntax.is_toml() {
            _ if table.is_list => String::new(),
            true => format!("{prefix}{} = ", toml::dotted(&[key])),
            false => json::quoted(key) + ": ",
        };
        layout.appended.extend(added.into_iter().map(|&new| (label(&new.key), new)));
    }

    /// Keeps the items that both lists have, and changes those between them in place.
    fn relist(&mut self, list: &Node, old: &[Node], new: &[Node]) {
        let shared_end = old.iter().rev().zip(new.iter().rev()).take_while(|(a, b)| a == b).count();
        let (old_end, new_end) = (old.len() - shared_end, new.len() - shared_end);
        let (mut layout, mut old_at, mut new_at) = (Layout::default(), 0, 0);
        old.iter().for_each(|item| layout.record(item, true));
        for at in 0..=new_end {
            let mut ahead = (old_at..old_end).take(LOOKAHEAD);
            let twin =
                if at < new_end { ahead.find(|&it| old[it] == new[at]) } else { Some(old_end) };
            let Some(twin) = twin else { continue };
            let mut fresh = new[new_at..at].iter();
            for (item, (_, stays)) in old[old_at..twin].iter().zip(&mut layout.present[old_at..]) {
                match fresh.next() {
                    Some(value) => self.update(item, value),
                    None => *stays = false,
                }
            }
            match twin < old.len() {
                true => layout.inserted.extend(fresh.map(|value| (twin, value))),
                false => layout.appended.extend(fresh.map(|value| (String::new(), value))),
            }
            (old_at, new_at) = (twin + 1, at + 1);
        }
        self.lay_out(list, layout);
    }

    fn lay_out(&mut self, brackets: &Node, Layout { present, inserted, appended }: Layout) {
        if inserted.is_empty() && appended.is_empty() && present.iter().all(|(_, stays)| *stays) {
            return;
        }
        let inside = brackets.span.start + 1..brackets.span.end - 1;
        let items = self.items(inside.start, &present);
        let has_trailing_comma = items.last().is_some_and(|last| last.comma.is_some());
        let trailing_comma = if has_trailing_comma { "," } else { "" };
        let last_kept = items.iter().rfind(|item| item.stays);
        if last_kept.is_none() && self.comments(inside.clone()).is_empty() {
            return self.refill(inside, &appended, trailing_comma);
        }

        for run in items.chunk_by(|a, b| a.stays == b.stays).filter(|run| !run[0].stays) {
            self.remove(run[0].span.start..run[run.len() - 1].end_with_comma(), inside.end);
        }
        for (position, value) in inserted {
            let previous = items[..position].last().map_or(inside.start, Item::end_with_comma);
            self.insert_between(previous, items[position].span.start, value);
        }
        if let Some(last) = last_kept {
            match (last.comma, has_trailing_comma || !appended.is_empty()) {
                (Some(comma), false) => self.splice(comma..comma + 1, String::new()),
                (None, true) => self.insert(last.span.end, ",".into()),
                _ => {}
            }
        }
        if !appended.is_empty() {
            let end = self.after_comments(items.last().map_or(inside.start, Item::end_with_comma));
            let below = self.text[end..inside.end].contains(LINE_ENDS).then(|| {
                format!("{}{}", self.indentation(inside.start), self.unit.unwrap_or("  "))
            });
            let margin = self.margin_of(brackets).filter(|_| !items.is_empty());
            self.insert(end, self.listed(&appended, margin.or(below.as_deref())) + trailing_comma);
        }
    }

    /// Finds the key and the comma of each value, going on from `at`.
    fn items(&self, mut at: usize, values: &[(usize, bool)]) -> Vec<Item> {
        Vec::from_iter(values.iter().map(|&(end, stays)| {
            let comma = Some(self.next_token(end)).filter(|&it| self.text.as_bytes()[it] == b',');
            let item = Item { span: self.next_token(at)..end, comma, stays };
            at = item.end_with_comma();
            item
        }))
    }

    /// For brackets in which nothing is left to follow.
    fn refill(&mut self, inside: Range<usize>, items: &[(String, &Node)], trailing_comma: &str) {
        let text = match self.unit.filter(|_| !items.is_empty()) {
            Some(unit) => {
                let outer = self.indentation(inside.start);
                let lines = self.listed(items, Some(&format!("{outer}{unit}")));
                format!("{lines}{trailing_comma}{}{outer}", self.newline)
            }
            None => self.listed(items, None).trim_start().into(),
        };
        self.splice(inside, text);
    }

    /// Takes out some items, and their lines if nothing else is on them.
    fn remove(&mut self, items: Range<usize>, close: usize) {
        let (before, after) = (self.before_blanks(items.start), self.after_blanks(items.end));
        let range = match (self.starts_line(items.start), self.ends_line(items.end)) {
            _ if !self.comments(items.clone()).is_empty() => items.start..after,
            (true, true) => {
                before - if self.text[..before].ends_with("\r\n") { 2 } else { 1 }..after
            }
            (false, ends_line) if ends_line || after == close => before..items.end,
            _ => items.start..after,
        };
        self.splice_code(range, String::new());
    }

    /// The comments on the line of the previous item stay with that, and the rest with the next.
    fn insert_between(&mut self, previous_end: usize, next: usize, value: &Node) {
        if self.starts_line(next) {
            let text = self.listed(&[(String::new(), value)], Some(self.indentation(next)));
            self.insert(self.after_comments_in_line(previous_end), text + ",");
        } else {
            self.insert(next, self.print(value, None) + ", ");
        }
    }

    /// Each on a new line that starts with `margin`, or without one after a blank.
    fn listed(&self, items: &[(String, &Node)], margin: Option<&str>) -> String {
        let lead = margin.map_or(" ".into(), |margin| format!("{}{margin}", self.newline));
        let print = |(label, value): &(String, &Node)| {
            format!("{lead}{label}{}", self.print(value, margin))
        };
        items.iter().map(print).collect::<Vec<_>>().join(",")
    }
}

impl Layout<'_> {
    fn record(&mut self, node: &Node, stays: bool) {
        match node.form {
            Form::Inline => self.present.push((node.span.end, stays)),
            _ => node.fields().iter().for_each(|field| self.record(field, stays)),
        }
    }
}
