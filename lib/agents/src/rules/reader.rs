//! Finds and opens the files that hold an agent's rules.

use std::path::{Path, PathBuf};

use config::files;
use document::{Document, Syntax};
use serde_json::Value;

use super::rule::{Effect, Rule, Target};
use crate::{Agent, Result, Roster, Side};

const COPILOT_MANAGED: [&str; 3] =
    ["github-copilot", "GitHubCopilot", "Program Files/GitHubCopilot"];

pub struct Reader<'a> {
    pub rules: Vec<Rule>,
    pub agent: &'a Agent,
    pub folders: &'a [&'a Path],
    /// The JSON files that hold the agent's servers, the user's first.
    pub own_files: Vec<File>,
    side: &'a Side,
}

#[derive(Clone)]
pub struct File {
    pub path: PathBuf,
    /// The project that it is for.
    pub folder: Option<PathBuf>,
    pub is_shared: bool,
}

impl File {
    pub fn global(path: PathBuf) -> File {
        File { path, folder: None, is_shared: false }
    }

    pub fn in_project(folder: &Path, name: impl AsRef<Path>) -> File {
        File { path: folder.join(name), folder: Some(folder.into()), is_shared: true }
    }

    /// `Null` if it is missing or malformed, since the agent then has no rules from it either.
    pub fn value(&self, syntax: Syntax) -> Value {
        let text = files::read_text(&self.path).unwrap_or_default();
        Document::parse(&self.path, &text, syntax).ok().and_then(|it| it.value(&[])).into()
    }

    /// One that is certain, and ranks by its strictness.
    pub fn rule(&self, text: &str, effect: Effect, target: Target) -> Rule {
        Rule {
            file: self.path.clone(),
            folder: self.folder.clone(),
            text: text.into(),
            effect,
            is_certain: true,
            is_shared: self.is_shared,
            rank: effect as usize,
            target,
        }
    }

    /// One on an entry as a whole. No rule on tools outranks a denial of this kind.
    pub fn entry_rule(&self, name: &str, effect: Effect) -> Rule {
        let rank = if effect == Effect::Deny { usize::MAX } else { 0 };
        Rule { rank, ..self.rule(name, effect, Target::Entry(name.into())) }
    }
}

impl<'a> Reader<'a> {
    pub fn new(roster: &'a Roster, agent: &'a Agent, folders: &'a [&Path]) -> Result<Self> {
        let is_json = |place: &crate::Place| place.shape.syntax.is_json();
        let users = roster.user_sources(agent)?.into_iter().filter(is_json);
        let mut own_files = Vec::from_iter(users.map(|place| File::global(place.path)));
        for folder in folders {
            let places = roster.project_sources(agent, folder)?.into_iter().filter(is_json);
            own_files.extend(places.map(|place| File::in_project(folder, place.path)));
        }
        Ok(Reader { rules: Vec::new(), agent, folders, own_files, side: &roster.side })
    }

    pub fn settings(&mut self) {
        match self.agent.row.name {
            "claude-code" => self.claude(),
            "gemini-cli" => self.gemini(),
            "opencode" | "kilo-code" => self.opencode(),
            "qwen-code" => {
                for file in self.own_files.clone() {
                    let settings = file.value(Syntax::Json5);
                    self.permissions(&file, &settings, true);
                    self.gemini_settings(&file, &settings);
                }
            }
            "copilot-cli" | "vscode" => {
                let folder = self.managed_folder(COPILOT_MANAGED);
                let file = File::global(folder.join("managed-settings.json"));
                self.server_lists(&file, &file.value(Syntax::Json5));
            }
            _ => {}
        }
        if !self.agent.has_known_rules() {
            self.rules.iter_mut().for_each(|rule| rule.is_certain = false);
        }
    }

    /// The first of these that applies, in the spelling of [`Side`].
    pub fn user_folder(&self, choices: &[&str]) -> Option<PathBuf> {
        choices.iter().find_map(|folder| self.side.folder(folder))
    }

    /// Where an organisation puts settings: below `/etc`, macOS's folder for them, or drive C.
    pub fn managed_folder(&self, [linux, macos, windows]: [&str; 3]) -> PathBuf {
        match std::env::consts::OS {
            "macos" => Path::new("/Library/Application Support").join(macos),
            "windows" => Path::new("C:/").join(windows),
            _ if self.side.is_local() => Path::new("/etc").join(linux),
            _ => Path::new("/mnt/c").join(windows),
        }
    }
}

impl Agent {
    /// Whether we know how the agent ranks its rules on tools, and where it keeps them.
    pub fn has_known_rules(&self) -> bool {
        !self.is_custom() && ["claude-code", "gemini-cli", "opencode"].contains(&self.row.name)
    }
}

/// In the order of their names.
pub fn files_in(folder: &Path, extension: &str) -> Vec<File> {
    let mut paths = Vec::from_iter(files::children(folder));
    paths.retain(|path| path.extension().is_some_and(|it| it == extension));
    paths.sort();
    paths.into_iter().map(File::global).collect()
}

/// The texts of a list, or the one text.
pub fn texts(value: &Value) -> impl Iterator<Item = &str> {
    value
        .as_array()
        .map_or(std::slice::from_ref(value), Vec::as_slice)
        .iter()
        .filter_map(Value::as_str)
}
