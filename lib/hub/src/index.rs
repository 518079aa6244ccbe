//! Finds tools among all the members': by an exact name first, and then by the ranker.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, Mutex};

use mcp::sync::Lock;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::listing::{Item, Listing};
use crate::ranker::{Document, Ranker};

/// The latest index. It is made again when a member's tools have changed.
#[derive(Clone, Default)]
pub struct Latest(Arc<Mutex<Option<Arc<Index>>>>);

impl Latest {
    pub fn of(&self, listings: &[Arc<Listing>]) -> Arc<Index> {
        let mut latest = self.0.locked();
        let current = latest.take().filter(|index| index.is_of(listings));
        latest.insert(current.unwrap_or_else(|| Arc::new(Index::new(listings)))).clone()
    }
}

pub struct Index {
    /// Of the listings that it was made from.
    versions: Vec<u64>,
    tools: Vec<Arc<Item>>,
    ranker: Ranker,
}

impl Index {
    pub fn new(listings: &[Arc<Listing>]) -> Index {
        let tools: Vec<_> = listings.iter().flat_map(|listing| &listing.items).cloned().collect();
        let ranker = Ranker::new(&Vec::from_iter(tools.iter().map(|tool| document(tool))));
        Index { versions: listings.iter().map(|it| it.version).collect(), tools, ranker }
    }

    fn is_of(&self, listings: &[Arc<Listing>]) -> bool {
        self.versions.iter().eq(listings.iter().map(|listing| &listing.version))
    }

    /// The best first. An empty query finds every tool.
    pub fn search(&self, query: &str) -> impl Iterator<Item = &Arc<Item>> {
        let query = query.trim();
        let ranked = match query {
            "" => (0..self.tools.len()).collect(),
            _ => self.ranker.rank(query),
        };
        let mut exact = Vec::from_iter(self.named(query));
        exact.sort_by_key(|&it| (self.tools[it].name != query, self.tools[it].original != query));
        // Within a longer query, only what is plainly a name counts as one.
        let words = query.split(|c: char| !c.is_alphanumeric() && !"_-".contains(c));
        let names = words.filter(|word| word.contains(['_', '-']) || is_camel_case(word));
        for word in names.take(MAX_NAMES_IN_QUERY) {
            let mut found =
                Vec::from_iter(self.positions(|it| it.name == word || it.original == word));
            found.sort_by_cached_key(|it| ranked.iter().position(|other| other == it));
            exact.extend(found);
        }
        let mut seen = HashSet::new();
        exact.into_iter().chain(ranked).filter(move |&it| seen.insert(it)).map(|it| &self.tools[it])
    }

    /// Names that may have been meant by one that no tool has.
    pub fn nearest(&self, typed: &str, most: usize) -> Vec<&str> {
        let names = self.tools.iter().map(|tool| &*tool.name);
        let typed = &typed[..typed.floor_char_boundary(MAX_NAME_BYTES)];
        let nearest = (self.named(typed).map(|position| &*self.tools[position].name))
            .chain(config::text::nearest_names(typed, names))
            .chain(self.search(typed).map(|tool| &*tool.name));
        let mut seen = HashSet::new();
        nearest.filter(|name| seen.insert(*name)).take(most).collect()
    }

    /// Without regard to case and marks: by a tool's own name, the hub's, or its server's and its own.
    fn named(&self, typed: &str) -> impl Iterator<Item = usize> {
        let typed = Vec::from_iter(parts(&typed[..typed.floor_char_boundary(MAX_NAME_BYTES)]));
        let is_typed = move |names: &[&String]| {
            let mut own = names.iter().flat_map(|name| parts(name));
            typed.iter().all(|it| own.next().is_some_and(|own| own.eq_ignore_ascii_case(it)))
                && own.next().is_none()
        };
        self.positions(move |Item { name, original, server, .. }| {
            is_typed(&[name]) || is_typed(&[original]) || is_typed(&[server, original])
        })
    }

    fn positions(&self, fits: impl Fn(&Item) -> bool) -> impl Iterator<Item = usize> {
        (0..self.tools.len()).filter(move |&it| fits(&self.tools[it]))
    }
}

/// No name is longer, and comparing takes time.
const MAX_NAME_BYTES: usize = 256;
/// Each costs a look at every tool.
const MAX_NAMES_IN_QUERY: usize = 64;

/// What stands between a name's marks.
fn parts(name: &str) -> impl Iterator<Item = &str> {
    name.split(|c: char| c.is_ascii() && !c.is_ascii_alphanumeric()).filter(|it| !it.is_empty())
}

fn is_camel_case(word: &str) -> bool {
    word.starts_with(char::is_lowercase) && word.contains(char::is_uppercase)
}

/// The parts of a definition that are searched. Borrowing them is what makes a first search quick.
#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct Definition<'a> {
    #[serde(borrow)]
    description: Option<&'a RawValue>,
    #[serde(borrow)]
    title: Option<&'a RawValue>,
    #[serde(borrow)]
    input_schema: Schema<'a>,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct Schema<'a> {
    #[serde(borrow)]
    properties: BTreeMap<Name<'a>, Property<'a>>,
}

/// As a bare `Cow`, a key would be copied.
#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

#[derive(Deserialize, Default)]
#[serde(default)]
struct Property<'a> {
    #[serde(borrow)]
    description: Option<&'a RawValue>,
    #[serde(borrow, rename = "enum")]
    choices: Option<&'a RawValue>,
}

fn document(tool: &Item) -> Document<'_> {
    let definition: Definition = serde_json::from_str(tool.definition.get()).unwrap_or_default();
    let mut arguments = Vec::with_capacity(2 * definition.input_schema.properties.len());
    for (Name(name), Property { description, choices }) in definition.input_schema.properties {
        let choices = choices.and_then(|it| serde_json::from_str::<Vec<&RawValue>>(it.get()).ok());
        arguments.push(name);
        arguments.extend(choices.into_iter().flatten().chain(description).filter_map(mcp::text));
    }
    let description = definition.description.or(definition.title).and_then(mcp::text);
    Document {
        server: &tool.server,
        name: &tool.original,
        description: description.unwrap_or_default(),
        arguments,
    }
}
