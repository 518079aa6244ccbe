//! What a document should mean after some edits, whatever its text.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::node::{Data, Flaw, Form, ITEM_NAME, Node};
use super::syntax::Syntax;

/// Changes to the entries of one table. A name that is both set and removed is set.
#[derive(Default)]
pub struct Edit {
    /// The keys that lead to the table.
    pub at: Vec<String>,
    pub set: Vec<(String, Value)>,
    pub remove: Vec<String>,
    /// Values in `set` that an error must not show.
    pub secrets: Vec<String>,
}

impl Edit {
    pub(super) fn is_empty(&self) -> bool {
        self.set.is_empty() && self.remove.is_empty()
    }
}

/// Works out what a document means after edits, whatever its text will be.
pub struct TreeEditor {
    pub syntax: Syntax,
    /// A blank file gets its tables even if they stay empty.
    pub is_blank: bool,
}

impl TreeEditor {
    /// The tables on the way to the entries have [`Form::Implied`].
    pub fn apply<'a>(&self, root: &Node<'a>, edits: &'a [Edit]) -> Result<Node<'a>, Flaw> {
        let matters = |it: &&Edit| self.is_blank || !it.is_empty();
        self.table("", Some(root), edits.iter().filter(matters).collect(), 0)
    }

    /// What `edits` make of a table that is `depth` keys down their paths.
    fn table<'a>(
        &self,
        key: &'a str,
        old: Option<&Node<'a>>,
        edits: Vec<&'a Edit>,
        depth: usize,
    ) -> Result<Node<'a>, Flaw> {
        old.map(Node::expect_table).transpose()?;
        let is_list = old.map_or(self.syntax == Syntax::TomlList && depth == 1, |old| old.is_list);
        let (mut gone, mut set) = (HashSet::new(), Vec::new());
        let (mut inner_keys, mut inner_edits) = (Vec::new(), HashMap::<_, Vec<_>>::new());
        for edit in edits {
            if let Some(key) = edit.at.get(depth) {
                inner_keys.push(key);
                inner_edits.entry(key).or_default().push(edit);
            } else {
                gone.extend(edit.remove.iter().map(String::as_str));
                set.extend(edit.set.iter().map(|(name, value)| entry(name, value, is_list)));
            }
        }
        for key in inner_keys {
            let Some(edits) = inner_edits.remove(key) else { continue };
            let old = old.and_then(|old| old.get(key));
            let table = self.table(key, old, edits, depth + 1)?;
            if old.is_some_and(Node::is_table) || !table.fields().is_empty() || self.is_blank {
                set.push(table);
            }
        }
        let present = old.map_or(&[][..], Node::fields);
        let kept = Vec::from_iter(present.iter().filter(|it| !gone.contains(&*it.key)));
        let mut positions: HashMap<_, _> = kept.iter().map(|it| it.key.clone()).zip(0..).collect();
        let mut fields = Vec::from_iter(kept.into_iter().map(Cow::Borrowed));
        for field in set {
            match *positions.entry(field.key.clone()).or_insert(fields.len()) {
                at if at < fields.len() => fields[at] = Cow::Owned(field),
                _ => fields.push(Cow::Owned(field)),
            }
        }
        let fields = fields.into_iter().map(Cow::into_owned).collect();
        Ok(Node { form: Form::Implied, is_list, ..Node::table(key, fields) })
    }
}

fn entry<'a>(name: &'a str, value: &'a Value, is_item: bool) -> Node<'a> {
    let mut entry = Node::from_value(name, value);
    if is_item && let Data::Table(fields) = &mut entry.data {
        fields.retain(|field| field.key != ITEM_NAME);
        fields.insert(0, Node::text(ITEM_NAME, name));
    }
    entry
}

/// Whether `found` means what [`TreeEditor::apply`] gave. TOML leaves out an emptied table.
pub fn holds(found: &Node, wanted: &Node) -> bool {
    fn is_void(wanted: &Node) -> bool {
        wanted.form == Form::Implied && wanted.fields().iter().all(is_void)
    }
    if wanted.form != Form::Implied {
        return found == wanted;
    }
    // Of two equal keys the last counts.
    let mut counting = wanted.fields().iter().filter_map(|field| wanted.get(&field.key));
    found.fields().iter().all(|field| wanted.get(&field.key).is_some())
        && counting.all(|it| found.get(&it.key).map_or_else(|| is_void(it), |own| holds(own, it)))
}
