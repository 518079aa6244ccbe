//! A server's tools: those that the catalog lists, with the calls that the history counts.

use std::collections::BTreeMap;

use activity::{ToolUsage, Usage, clipped};
use config::Mask;
use mcp::Context;
use serde::{Deserialize, Serialize};

use super::server::ServerStatus;
use crate::{catalog, lists};

const MAX_TOOLS: usize = 2000;
const MAX_NAME_CHARS: usize = 128;
const MAX_DESCRIPTION_CHARS: usize = 240;

#[derive(Serialize)]
pub struct Tool {
    pub name: String,
    /// Filled in by whoever serves a hub.
    pub hub_name: Option<String>,
    pub description: String,
    pub calls: u64,
    pub errors: u64,
    /// Whether the config keeps it from clients.
    pub filtered: bool,
    #[serde(skip)]
    pub usage: ToolUsage,
}

#[derive(Deserialize)]
struct Listed {
    name: String,
    description: Option<String>,
}

/// How many tools a client gets, if that is known, and all that are known to exist.
pub fn of(server: &ServerStatus, usage: &Usage) -> (Option<usize>, Vec<Tool>) {
    let definition = server.lookup.definition.as_deref().ok();
    let allows = |name: &str| definition.is_none_or(|it| it.server.allows_tool(name));
    let mask = Mask::new(definition.map(|it| it.secrets(Vec::new())).unwrap_or_default());
    let listed = match &server.builtin {
        Some(builtin) => {
            let request = lists::TOOLS.request();
            builtin.call(&request, &Context::detached()).ok().and_then(|page| page.get("tools"))
        }
        None => definition.and_then(catalog::remembered_tools),
    };
    let listed = listed.map(|tools| {
        Vec::<Listed>::from_iter(tools.iter().flat_map(|tool| serde_json::from_str(tool.get())))
    });
    let count = listed.as_ref().map(|tools| tools.iter().filter(|it| allows(&it.name)).count());

    // A name that has only failed may be one that a client has made up.
    let called = usage.tools.iter().filter(|(_, tool)| tool.has_succeeded);
    let mut descriptions = BTreeMap::from_iter(called.map(|(name, _)| (name.clone(), None)));
    let listed = listed.into_iter().flatten().take(MAX_TOOLS);
    descriptions.extend(listed.map(|Listed { name, description }| (name, description)));

    let tool = |(name, description): (String, Option<String>)| {
        let usage = usage.tools.get(&name).cloned().unwrap_or_default();
        let description = mask.hide(description.unwrap_or_default().trim());
        Tool {
            filtered: !allows(&name),
            name: clipped(&mask.hide(&name), MAX_NAME_CHARS).into(),
            hub_name: None,
            description: clipped(&description, MAX_DESCRIPTION_CHARS).into(),
            calls: usage.calls.recent(),
            errors: usage.failures.recent(),
            usage,
        }
    };
    let mut tools = Vec::from_iter(descriptions.into_iter().map(tool));
    tools.sort_by_key(|tool| tool.filtered);
    (count, tools)
}
