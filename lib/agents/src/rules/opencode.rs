//! opencode's rules. Its files are merged, and then the last rule that matches wins.

use std::collections::HashMap;

use document::Syntax;
use serde_json::Value;

use super::reader::{File, Reader};
use super::rule::{Effect, Rule, Spelling, Target};

const MANAGED: [&str; 3] = ["opencode", "opencode", "ProgramData/opencode"];
const NAMES: [&str; 2] = ["opencode.json", "opencode.jsonc"];
/// `tools` is the older form, and comes first.
const TABLES: [&str; 2] = ["tools", "permission"];

impl Reader<'_> {
    pub(super) fn opencode(&mut self) {
        let files = self.opencode_files().into_iter();
        let files = Vec::from_iter(files.map(|file| (file.value(Syntax::Json5), file)));
        let mut positions = HashMap::new();
        for key in TABLES {
            for (settings, file) in &files {
                for rule in rules_in(file, &settings[key]) {
                    // A key that is repeated keeps its place, and takes the later value.
                    let (next, users) =
                        (positions.len(), positions.get(&(None, rule.text.clone())).copied());
                    let own = positions.entry((file.folder.as_ref(), rule.text.clone()));
                    let position = *own.or_insert(users.unwrap_or(next));
                    self.rules.push(Rule { rank: position << 16 | self.rules.len(), ..rule });
                }
            }
        }
        // Each of these holds for one of its own agents, such as `plan`.
        for (settings, file) in &files {
            for agent in settings["agent"].as_object().into_iter().flat_map(|it| it.values()) {
                let rules = TABLES.iter().flat_map(|key| rules_in(file, &agent[key]));
                self.rules.extend(rules.map(|it| Rule {
                    rank: usize::MAX,
                    is_certain: false,
                    ..it
                }));
            }
        }
    }

    /// The weakest first.
    fn opencode_files(&self) -> Vec<File> {
        if self.agent.row.name != "opencode" {
            return self.own_files.clone();
        }
        let in_folder = |folder: std::path::PathBuf| NAMES.map(|it| File::global(folder.join(it)));
        let user = self.user_folder(&["<xdg>/opencode"]);
        let mut files = Vec::from_iter(user.into_iter().flat_map(in_folder));
        for file in &self.own_files {
            if !files.iter().any(|known| known.path == file.path) {
                files.push(file.clone());
            }
        }
        for folder in self.folders {
            files.extend(NAMES.map(|name| File::in_project(folder, format!(".opencode/{name}"))));
        }
        files.extend(in_folder(self.managed_folder(MANAGED)));
        files
    }
}

fn rules_in(file: &File, table: &Value) -> impl Iterator<Item = Rule> {
    table.as_object().into_iter().flatten().filter_map(|(text, action)| {
        // A table of actions is for arguments, and a server's tool always goes by its `*`.
        let effect = match action.get("*").unwrap_or(action) {
            action if *action == false || action == "deny" => Effect::Deny,
            action if *action == true || action == "allow" => Effect::Allow,
            action if action == "ask" => Effect::Ask,
            _ => return None,
        };
        // Its `?` is one character, which our patterns cannot say.
        let pattern = text.replace('?', "*");
        let is_certain = pattern == *text;
        let target = Target::Tools { spelling: Spelling::Opencode, entry: None, pattern };
        Some(Rule { is_certain, ..file.rule(text, effect, target) })
    })
}
