//! One member's tools or prompts, under the hub's names.

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use agents::hub_names;
use mcp::{Object, Raw, log, raw};
use serde_json::Value;

use crate::policy::Policy;
use crate::validation;

/// Whose list it is, and how the hub names and filters its items.
#[derive(Clone, PartialEq)]
pub struct Namespace {
    pub server: String,
    pub prefix: String,
    pub policy: Policy,
}

/// A tool or a prompt.
pub struct Item {
    pub server: String,
    /// What its server calls it.
    pub original: String,
    pub name: String,
    /// As the server gave it, but for the name and for what the hub cannot carry.
    pub definition: Raw,
    pub is_marked_read_only: bool,
    schema: OnceLock<Value>,
}

impl Item {
    /// Of a tool's arguments.
    pub fn schema(&self) -> &Value {
        self.schema.get_or_init(|| self.fields().get("inputSchema").unwrap_or_default())
    }

    pub fn description(&self) -> String {
        self.fields().get("description").unwrap_or_default()
    }

    fn fields(&self) -> Object {
        serde_json::from_str(self.definition.get()).unwrap_or_default()
    }
}

pub struct Listing {
    /// No other listing of this process has the same.
    pub version: u64,
    pub items: Vec<Arc<Item>>,
    /// The tools that the agent's rules deny, by the hub's names: their own names, and the rule.
    pub denied: HashMap<String, (String, String)>,
    positions: HashMap<String, usize>,
    /// Of the definitions that it was made from.
    digest: u64,
}

impl Listing {
    /// The one `before` is kept if it was made from the same definitions.
    pub fn of_tools(
        namespace: &Namespace,
        tools: &[Raw],
        before: Option<Arc<Listing>>,
    ) -> Arc<Listing> {
        let mut hasher = DefaultHasher::new();
        tools.iter().for_each(|tool| tool.get().hash(&mut hasher));
        let digest = hasher.finish();
        if let Some(before) = before.filter(|before| before.digest == digest) {
            return before;
        }
        let (mut items, mut denied) = (Vec::new(), HashMap::new());
        for item in items_of(namespace, "tool", tools, validation::tool) {
            match namespace.policy.denial(&namespace.server, &item) {
                Some(rule) => drop(denied.insert(item.name, (item.original, rule))),
                None => items.push(item),
            }
        }
        Arc::new(Listing { denied, digest, ..Listing::of(items) })
    }

    pub fn of_prompts(namespace: &Namespace, prompts: &[Raw]) -> Listing {
        Listing::of(items_of(namespace, "prompt", prompts, validation::prompt))
    }

    fn of(items: Vec<Item>) -> Listing {
        static VERSIONS: AtomicU64 = AtomicU64::new(0);
        Listing {
            version: VERSIONS.fetch_add(1, Relaxed),
            positions: items.iter().map(|item| item.name.clone()).zip(0..).collect(),
            items: items.into_iter().map(Arc::new).collect(),
            denied: HashMap::new(),
            digest: 0,
        }
    }

    pub fn find(&self, name: &str) -> Option<Arc<Item>> {
        self.positions.get(name).map(|&position| self.items[position].clone())
    }
}

/// Leaves out, and logs, what has no name, repeats one, or does not pass `prepare`.
fn items_of(
    namespace: &Namespace,
    kind: &str,
    definitions: &[Raw],
    prepare: fn(&mut Object) -> Result<(), String>,
) -> Vec<Item> {
    let (mut seen, mut named) = (HashSet::new(), Vec::new());
    for definition in definitions {
        let mut definition: Object = serde_json::from_str(definition.get()).unwrap_or_default();
        let name: String = definition.get("name").unwrap_or_default();
        let verdict = match &*name {
            "" => Err("it has no name".into()),
            _ if !seen.insert(name.clone()) => Err("another has its name".into()),
            _ => prepare(&mut definition),
        };
        match verdict {
            Ok(()) => named.push((name, definition)),
            Err(why) => log::line(
                &namespace.server,
                format_args!("the {kind} '{name:.100}' is left out of the hub, since {why}"),
            ),
        }
    }
    let originals = Vec::from_iter(named.iter().map(|(name, _)| &**name));
    let names = hub_names::all(&namespace.prefix, &originals);
    let item = |((original, definition), name): ((String, Object), String)| {
        let hint = definition.object("annotations").and_then(|it| it.get("readOnlyHint"));
        Item {
            server: namespace.server.clone(),
            original,
            definition: raw(&definition.with("name", &name)),
            name,
            is_marked_read_only: hint == Some(true),
            schema: OnceLock::new(),
        }
    };
    named.into_iter().zip(names).map(item).collect()
}
