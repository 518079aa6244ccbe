//! Moves credentials out of servers and into variables.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use agents::entry::{Reading, identifier, variable_name};
use compile::meaning::table_of;
use compile::route::with_defaults;
use compile::shown;
use config::template::{self, FOLDER, Piece};
use config::{Config, Field, Layer, Server, secret};
use document::Map;
use document::mask::texts;

use crate::Result;
use crate::edit::{Draft, Section};
use crate::table::{refers, unset_in};

/// The variables that one layer's new servers get in place of their credentials.
#[derive(Default)]
pub struct Credentials {
    /// What the dotenv files hold that these servers read. An equal value is not stored twice.
    pub stored: HashMap<String, String>,
    /// Names that mean something else somewhere.
    pub taken: HashSet<String>,
    /// Stored names whose only user is being replaced, so that they may get a new value.
    pub replaceable: HashSet<String>,
    /// Whether the names will be used beside this environment, where each must keep one meaning.
    minds_shell: bool,
    /// Whether teammates get the names, whose own `API_KEY` is some other server's.
    is_for_team: bool,
    /// The name of the project, for a variable whose own name is taken.
    project: Option<String>,
    /// Names that the agents' entries refer to, and so are taken as well; with their defaults.
    referred: BTreeMap<String, HashSet<Option<String>>>,
    /// Stored names that stand for a default, and so must yield to the environment.
    defaults: HashSet<String>,
    /// For a name that several credentials want, the variable that each got.
    numbered: HashMap<String, HashMap<String, String>>,
    /// The variables that this set, in order.
    pub new: Vec<(String, String)>,
}

impl Credentials {
    /// `view` is the config as that section's servers see it.
    pub fn for_section(draft: &mut Draft, section: &Section, view: &Config) -> Result<Self> {
        let mut taken = HashSet::from_iter(view.command_names().map(str::to_owned));
        taken.extend(view.variable_names().iter().cloned());
        let projects = if *section == Section::User { view.known_projects() } else { [].into() };
        for there in projects.iter().filter_map(|root| view.in_folder(root).ok()) {
            taken.extend(there.variable_names().iter().cloned());
            taken.extend(
                there.dotenv_of(Layer::Local).iter().flat_map(|it| it.values.keys()).cloned(),
            );
        }
        let mut stored = HashMap::from_iter(draft.dotenv(&Section::User)?.values);
        if section.layer() == Layer::Team {
            // A team's new server gets its values from the project's file.
            let granted = view.variables(Layer::Team);
            let is_shared =
                |name: &str| granted.is_stored(name) && view.layer_refers_to(Layer::Team, name);
            taken.extend(stored.extract_if(|name, _| !is_shared(name)).map(|(name, _)| name));
        }
        stored.extend(draft.dotenv(section)?.values);
        Ok(Credentials {
            stored,
            taken,
            minds_shell: true,
            is_for_team: section.layer() == Layer::Team,
            project: section.root().and_then(|it| Some(it.file_name()?.to_string_lossy().into())),
            ..Credentials::default()
        })
    }

    /// Stores the values that `tables` use, and asks for those that have none. Gives the names of
    /// both.
    pub fn save(
        mut self,
        draft: &mut Draft,
        section: &Section,
        view: &Config,
        tables: &Map,
    ) -> Result<BTreeSet<String>> {
        let texts = Vec::from_iter(tables.values().flat_map(texts));
        let used = BTreeSet::from_iter(
            texts.iter().flat_map(|it| template::variables(it)).map(String::from),
        );
        self.new.retain(|(name, _)| used.contains(name));
        // The config must name each dotenv file that has one of their values.
        for (section, new) in [(&Section::User, &[][..]), (section, &self.new)] {
            if !new.is_empty() || draft.dotenv(section)?.values.keys().any(|it| used.contains(it)) {
                draft.store(section, new)?;
            }
        }
        let variables = view.variables(section.layer());
        let unset = BTreeSet::from_iter(texts.iter().flat_map(|text| unset_in(text, &variables)));
        for name in unset.iter().filter(|name| !self.stored.contains_key(*name)) {
            let command = view.command_to_set(section.layer(), name);
            let there = section.root().filter(|root| Some(*root) != draft.config.folder());
            let there = there.map(|root| format!(" in {}", shown(root))).unwrap_or_default();
            let or = match variables.is_withheld(name) {
                true => ", or `twmcp trust` to let the project have your general one",
                false => "",
            };
            draft.notes.say(format!("not set yet: '{name}'; run `{command}`{there}{or}"));
            // So that a value which is typed into the file by hand counts too.
            draft.store(section, &[])?;
        }
        Ok(used)
    }

    /// Call this for every server before any [`Credentials::table`].
    pub fn reserve(&mut self, server: &mut Server) {
        server.each_value(|_, _, value| {
            for piece in template::pieces(value) {
                if let Piece::Variable { name, default } = piece
                    && name != FOLDER
                {
                    self.referred.entry(name.into()).or_default().insert(default.map(Into::into));
                }
            }
        });
    }

    pub fn referred(&self) -> impl Iterator<Item = &String> {
        self.referred.keys()
    }

    /// The server's table for the config, with variables in place of its credentials.
    pub fn table(&mut self, reading: &Reading) -> Map {
        let mut server = reading.server.clone();
        server.each_value(|field, label, value| {
            *value = self.without_credentials(&reading.server.name, field, label, value);
        });
        let mut table = table_of(&server, reading.enabled);
        // No file may be given a value that is the shell's.
        if refers(&server, |name| self.stored.contains_key(name) && !self.defaults.contains(name)) {
            table.insert("secrets".into(), "reference".into());
        }
        table
    }

    pub fn without_credentials(
        &mut self,
        owner: &str,
        field: Field,
        label: &str,
        value: &str,
    ) -> String {
        // Variables turn into one mark each, so that what surrounds them still reads as a whole.
        const MARK: char = '\0';
        let (mut variables, literal) = (Vec::new(), with_defaults(value));
        let in_literal = secret::suspect(label, &literal);
        let is_credential = |default: &str| {
            let mut credentials = in_literal.iter().map(|found| &literal[found.range.clone()]);
            !default.is_empty()
                && credentials.any(|it| it.contains(default) || default.contains(it))
        };
        let text = String::from_iter(template::pieces(value).map(|piece| match piece {
            Piece::Text(text) => text,
            Piece::Variable { name, default } => {
                variables.push(match default {
                    Some(default) if is_credential(default) => {
                        format!("${{{}}}", self.name_for_default(owner, name, default))
                    }
                    Some(default) => format!("${{{name}:-{default}}}"),
                    None => format!("${{{name}}}"),
                });
                "\0"
            }
        }));
        let (mut result, mut done) = (String::new(), 0);
        for found in secret::suspect(label, &text) {
            let credential = &text[found.range.clone()];
            // A template cannot hold a `$` before a variable.
            if credential.contains(MARK) || text[..found.range.start].ends_with('$') {
                continue;
            }
            // Such text is for the server to expand, as `mcp-remote` does in its headers.
            if template::variable(credential).is_some_and(|(it, length)| {
                length == credential.len() && matches!(it, Piece::Variable { default: None, .. })
            }) {
                continue;
            }
            let keeps_name = field == Field::Env && found.name == label && !self.is_for_team;
            let own_name = Some(label).filter(|label| keeps_name && !secret::is_bare_name(label));
            let name = self.name_for(owner, found.name, own_name, credential);
            result += &format!("{}${{{name}}}", template::escape(&text[done..found.range.start]));
            done = found.range.end;
        }
        result += &template::escape(&text[done..]);
        let mut variables = variables.into_iter();
        result
            .split(MARK)
            .flat_map(|part| [part.to_owned(), variables.next().unwrap_or_default()])
            .collect()
    }

    /// Under `secrets = "reference"` the dotenv file yields to the environment as a default does, so
    /// it takes the default under the variable's own name, unless another server would then get it.
    fn name_for_default(&mut self, owner: &str, name: &str, default: &str) -> String {
        let is_shared = self.referred[name].iter().any(|it| it.as_deref() != Some(default));
        if !is_shared && !self.taken.contains(name) && !self.stored.contains_key(name) {
            self.store(name, default);
        }
        match self.stored.get(name) {
            Some(stored) if stored == default => {
                self.defaults.insert(name.into());
                name.into()
            }
            _ => self.name_for(owner, name, None, default),
        }
    }

    pub fn store(&mut self, name: &str, value: &str) {
        self.stored.insert(name.into(), value.into());
        self.new.push((name.into(), value.into()));
    }

    /// An env variable keeps a name that is free and not bare. Others are named after their server.
    fn name_for(
        &mut self,
        owner: &str,
        label: &str,
        own_name: Option<&str>,
        value: &str,
    ) -> String {
        let long = variable_name(owner, label);
        let earlier = self.numbered.entry(long.clone()).or_default();
        if let Some(name) = earlier.get(value) {
            return name.clone();
        }
        let numbered = (earlier.len().max(1) + 1..).map(|number| format!("{long}_{number}"));
        let projects = self.project.as_ref().map(|it| variable_name(it, own_name.unwrap_or(&long)));
        let plain = [own_name.map(identifier), Some(long.clone()), projects];
        for name in plain.into_iter().flatten().chain(numbered) {
            let in_shell = std::env::var(&name).ok().filter(|_| self.minds_shell);
            if in_shell.is_some_and(|held| held != value) || secret::is_plain_variable(&name) {
                continue;
            }
            if self.stored.get(&name).is_none_or(|held| held != value) {
                let is_free = !self.stored.contains_key(&name)
                    && !self.taken.contains(&name)
                    && !self.referred.contains_key(&name);
                if !is_free && !self.replaceable.remove(&name) {
                    continue;
                }
                self.store(&name, value);
            }
            if name.starts_with(&long) {
                self.numbered.entry(long.clone()).or_default().insert(value.into(), name.clone());
            }
            return name;
        }
        unreachable!("the numbers do not run out")
    }
}
