//! Gemini CLI's rules. The highest priority wins, and an organisation's outranks any of the user's.

use document::Syntax;
use serde_json::Value;

use super::reader::{File, Reader, files_in, texts};
use super::rule::{Effect, Rule, Spelling, Target};

const MANAGED: [&str; 3] = ["gemini-cli", "GeminiCli", "ProgramData/gemini-cli"];
/// Above the highest priority that a policy can have.
const MANAGED_RANK: usize = 1000;
/// The lists under `tools` in its settings, with the priority that it gives each.
const TOOL_LISTS: [(&str, Effect, usize); 3] = [
    ("exclude", Effect::Deny, 400),
    ("confirmationRequired", Effect::Ask, 350),
    ("allowed", Effect::Allow, 300),
];
const CONDITIONS: [&str; 5] =
    ["argsPattern", "modes", "interactive", "subagent", "toolAnnotations"];

impl Reader<'_> {
    /// It does not read a project's policies.
    pub(super) fn gemini(&mut self) {
        let managed = self.managed_folder(MANAGED);
        let settings = File::global(managed.join("settings.json"));
        for file in self.own_files.clone().into_iter().chain([settings]) {
            self.gemini_settings(&file, &file.value(Syntax::Json5));
        }
        let user = self.user_folder(&["$GEMINI_CLI_HOME/.gemini", "~/.gemini"]);
        for (folder, base) in user.map(|it| (it, 0)).into_iter().chain([(managed, MANAGED_RANK)]) {
            for file in files_in(&folder.join("policies"), "toml") {
                let policies = file.value(Syntax::Toml);
                for policy in policies["rule"].as_array().into_iter().flatten() {
                    self.policy(&file, policy, base);
                }
            }
        }
    }

    pub(super) fn gemini_settings(&mut self, file: &File, settings: &Value) {
        for (key, effect) in [("excluded", Effect::Deny), ("allowed", Effect::Allow)] {
            self.rules.extend(texts(&settings["mcp"][key]).map(|it| file.entry_rule(it, effect)));
        }
        for (key, effect, rank) in TOOL_LISTS {
            let rules = texts(&settings["tools"][key]).flat_map(|it| rule(file, None, it, effect));
            self.rules.extend(rules.map(|rule| Rule { rank, ..rule }));
        }
    }

    fn policy(&mut self, file: &File, policy: &Value, base: usize) {
        let effect = match policy["decision"].as_str() {
            Some("allow") => Effect::Allow,
            Some("ask_user") => Effect::Ask,
            Some("deny") => Effect::Deny,
            _ => return,
        };
        let priority = policy["priority"].as_u64().filter(|it| *it < MANAGED_RANK as u64);
        let is_unset = |key: &&str| policy[key].is_null() || policy[key] == Value::Array(vec![]);
        // It refuses a rule that lacks a priority or a tool.
        let is_certain =
            priority.is_some() && !policy["toolName"].is_null() && CONDITIONS.iter().all(is_unset);
        let rank = base + priority.unwrap_or(0) as usize;
        let tools = policy.get("toolName").map_or(vec!["*"], |it| texts(it).collect());
        let rules = tools.iter().flat_map(|it| rule(file, policy["mcpName"].as_str(), it, effect));
        self.rules.extend(rules.map(|it| Rule {
            rank,
            is_certain: is_certain && it.is_certain,
            ..it
        }));
    }
}

/// `None` for a rule on one of its built-in tools.
fn rule(file: &File, server: Option<&str>, tool: &str, effect: Effect) -> Option<Rule> {
    let name = match server {
        Some(server) if !tool.starts_with(&format!("mcp_{server}_")) => {
            format!("mcp_{server}_{tool}")
        }
        _ => Some(tool).filter(|it| it.starts_with("mcp_") || *it == "*")?.to_owned(),
    };
    // Its wildcard stands for all tools of a server, or of all servers, and never for some.
    let is_certain = !name.contains('*')
        || tool == "*"
        || tool.ends_with("_*") && server.is_none() && tool.matches('_').count() <= 2;
    let entry = server.filter(|server| *server != "*").map(str::to_owned);
    let spelling = Spelling::Gemini;
    let target = Target::Tools { spelling, entry, pattern: spelling.spelled(&name) };
    Some(Rule { is_certain, ..file.rule(&name, effect, target) })
}
