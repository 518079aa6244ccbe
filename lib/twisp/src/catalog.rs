//! The tools on offer: the cloud's last known ones, with local ones in place of their namesakes.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use mcp::sync::Lock;
use mcp::{Raw, tools};

type ByName = BTreeMap<String, Raw>;

pub struct Catalog {
    local: Vec<Raw>,
    state: Mutex<State>,
}

struct State {
    tools: Arc<ByName>,
    /// When the cloud was asked for these; `None` if it never was, or has announced a change.
    asked: Option<Instant>,
}

impl Catalog {
    pub fn new(local: Vec<Raw>) -> Catalog {
        let state = State { tools: Arc::new(by_name(local.clone())), asked: None };
        Catalog { local, state: Mutex::new(state) }
    }

    pub fn tools(&self) -> Arc<ByName> {
        self.state.locked().tools.clone()
    }

    pub fn is_stale(&self) -> bool {
        self.state.locked().asked.is_none()
    }

    pub fn mark_stale(&self) {
        self.state.locked().asked = None;
    }

    /// Takes the cloud's answer, unless a later question was answered first. Returns whether the
    /// tools changed.
    pub fn update(&self, mut cloud: Vec<Raw>, asked: Instant) -> bool {
        cloud.extend_from_slice(&self.local);
        let tools = Arc::new(by_name(cloud));
        let mut state = self.state.locked();
        if state.asked > Some(asked) {
            return false;
        }
        let changed = !same(&tools, &state.tools);
        *state = State { tools, asked: Some(asked) };
        changed
    }
}

/// Of two tools with one name, the later stays.
fn by_name(definitions: Vec<Raw>) -> ByName {
    definitions.into_iter().filter_map(|tool| Some((tools::name_of(&tool)?, tool))).collect()
}

/// By meaning: a server that shuffles its keys must not send a client round in circles of
/// announcing and listing.
fn same(a: &ByName, b: &ByName) -> bool {
    let value = |tool: &Raw| serde_json::from_str::<serde_json::Value>(tool.get()).ok();
    a.len() == b.len()
        && a.values().zip(b.values()).all(|(a, b)| a.get() == b.get() || value(a) == value(b))
}
