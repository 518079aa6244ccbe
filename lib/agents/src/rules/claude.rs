//! Claude Code's rules. Deny outranks ask, and ask outranks allow, whichever file has them.

use std::path::{Path, PathBuf};

use config::files;
use document::{Document, Syntax};
use serde_json::Value;

use super::reader::{File, Reader, files_in, texts};
use super::rule::{Effect, Rule, Spelling, Target};

const MANAGED: [&str; 3] = ["claude-code", "ClaudeCode", "Program Files/ClaudeCode"];
const LOCAL_SETTINGS: &str = ".claude/settings.local.json";
/// The lists in which it switches servers off.
const DISABLED: [&str; 2] = ["disabledMcpServers", "disabledMcpjsonServers"];

impl Reader<'_> {
    pub(super) fn claude(&mut self) {
        let folder = self.managed_folder(MANAGED);
        let mut files = vec![File::global(folder.join("managed-settings.json"))];
        files.extend(files_in(&folder.join("managed-settings.d"), "json"));
        let managed = files.len();
        let user = self.user_folder(&["$CLAUDE_CONFIG_DIR", "~/.claude"]);
        files.extend(user.map(|folder| File::global(folder.join("settings.json"))));
        for folder in self.folders {
            files.push(File::in_project(folder, ".claude/settings.json"));
            // A repository's worktrees share the approvals of its main checkout.
            for root in [folder.to_path_buf()].into_iter().chain(config::main_checkout(folder)) {
                let file = File::in_project(folder, root.join(LOCAL_SETTINGS));
                files.push(File { is_shared: false, ..file });
            }
        }
        let mut only_managed_count = false;
        for (position, file) in files.iter().enumerate() {
            let strict = file.value(Syntax::StrictJson);
            // Whether it reads a file with comments depends on its version.
            let is_read = !strict.is_null();
            let settings = if is_read { strict } else { file.value(Syntax::Json5) };
            let is_managed = position < managed;
            only_managed_count |= is_managed && settings["allowManagedPermissionRulesOnly"] == true;
            self.permissions(file, &settings, is_read && (is_managed || !only_managed_count));
            self.server_lists(file, &settings);
            self.switches(file, |key| settings[key].clone());
        }
    }

    /// The servers that were switched off with `/mcp`, for each project.
    pub(super) fn claude_switches(&mut self) {
        let Some(projects) = self.agent.row.local_scope else { return };
        for file in self.own_files.clone().into_iter().filter(|file| file.folder.is_none()) {
            let text = files::read_text(&file.path).unwrap_or_default();
            let Ok(document) = Document::parse(&file.path, &text, Syntax::Json5) else { continue };
            self.switches(&file, |key| document.value(&[key]).into());
            for project in document.keys(&[projects]) {
                let list = |key: &str| document.value(&[projects, &project, key]).into();
                if DISABLED.iter().any(|key| texts(&list(key)).next().is_some()) {
                    let root = files::real_path(Path::new(&project));
                    let folder = Some(root.unwrap_or(PathBuf::from(&project)));
                    self.switches(&File { folder, ..file.clone() }, list);
                }
            }
        }
    }

    fn switches(&mut self, file: &File, list: impl Fn(&str) -> Value) {
        for key in DISABLED {
            self.rules.extend(texts(&list(key)).map(|name| file.entry_rule(name, Effect::Deny)));
        }
    }

    pub(super) fn permissions(&mut self, file: &File, settings: &Value, is_certain: bool) {
        for (key, effect) in
            [("deny", Effect::Deny), ("ask", Effect::Ask), ("allow", Effect::Allow)]
        {
            for text in texts(&settings["permissions"][key]) {
                // Brackets hold a condition on the arguments.
                let name = text.split('(').next().unwrap_or(text).trim();
                let Some(rest) = name.strip_prefix("mcp__") else { continue };
                let is_whole_server = !rest.contains("__") && !rest.contains('*');
                let pattern = format!("{name}{}", if is_whole_server { "__*" } else { "" });
                let target = Target::Tools { spelling: Spelling::Claude, entry: None, pattern };
                let is_certain = is_certain && name == text;
                self.rules.push(Rule { is_certain, ..file.rule(text, effect, target) });
            }
        }
    }

    /// Copilot CLI and VS Code have these lists too.
    pub(super) fn server_lists(&mut self, file: &File, settings: &Value) {
        for (key, effect) in
            [("deniedMcpServers", Effect::Deny), ("allowedMcpServers", Effect::Allow)]
        {
            for item in settings[key].as_array().into_iter().flatten() {
                let words = Vec::from_iter(texts(&item["serverCommand"]).map(str::to_owned));
                self.rules.push(match (item["serverName"].as_str(), item["serverUrl"].as_str()) {
                    (Some(name), _) => file.entry_rule(name, effect),
                    (_, Some(url)) => file.rule(key, effect, Target::Url(url.into())),
                    _ => file.rule(key, effect, Target::Command(words)),
                });
            }
        }
    }
}
