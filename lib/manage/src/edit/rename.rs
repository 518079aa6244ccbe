//! `rename`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use agents::rules::{Reached, Rules};
use agents::{Roster, Side, hub_names};
use compile::record::{Record, Selector, SetAside};
use compile::shown;
use compile::store::real_path;
use config::paths::server_dir;
use config::{Config, Layer, TEAM_FILE, files};
use document::{Document, Syntax};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::journal::Rename;
use super::servers::{defining_section, edit_profiles, is_refinement, sections_with};
use super::{Draft, Section};
use crate::Result;
use crate::import::rules::projects;

#[derive(Serialize, Deserialize)]
pub struct ServerRename {
    pub old: String,
    pub new: String,
    pub section: Section,
    /// For a server of the user's: what teams' files say under its old name, by project.
    teams: BTreeMap<PathBuf, TeamTable>,
}

/// A team's file is not the user's to rename in.
#[derive(Serialize, Deserialize, PartialEq)]
enum TeamTable {
    /// There the old name goes on meaning the team's own server.
    Defines,
    /// With the keys by which it restricts the user's server.
    Refines(Value),
}

/// A user's server is renamed in the projects that replace or refine it too.
pub fn rename(draft: &mut Draft, old: &str, new: &str, scope: Option<Layer>) -> Result<()> {
    if new.is_empty() || new.contains(char::is_control) {
        Err("a server's name must be printable and not empty".to_owned())?;
    }
    let section = defining_section(draft, old, scope)?;
    let teams = if section == Section::User { team_tables(&draft.config, old)? } else { [].into() };
    let rename = ServerRename { old: old.into(), new: new.into(), section, teams };
    if draft.config.has_server(new) || rename.has_new_name(draft)? {
        Err(format!("there is a server '{new}' already"))?;
    }
    check_rules(&draft.config, &rename.section, old, new)?;
    for root in rename.roots(&draft.config) {
        packages::check_rename(&draft.config, root.as_deref(), old)?;
    }
    Rename::Server(rename).edit(draft)
}

fn team_tables(config: &Config, name: &str) -> Result<BTreeMap<PathBuf, TeamTable>> {
    let has_sandbox = config.without_project().is_sandboxed(name, None);
    let mut tables = BTreeMap::new();
    for root in config.known_projects().into_iter().chain(config.project().map(Into::into)) {
        let path = root.join(TEAM_FILE);
        let Some(text) = files::read_if_present(&path)?.filter(|it| it.contains(name)) else {
            continue;
        };
        let Some(mut table) =
            Document::parse(&path, &text, Syntax::Toml)?.value(&["servers", name])
        else {
            continue;
        };
        let restricts = |key: &String, value: &mut Value| match key.as_str() {
            "enabled" => *value == false,
            "disabled" => *value == true,
            "sandbox" => *value != false && !has_sandbox,
            key => key == "deny_tools",
        };
        let refines = is_refinement(&table);
        table.as_object_mut().into_iter().for_each(|keys| keys.retain(restricts));
        let table = if refines { TeamTable::Refines(table) } else { TeamTable::Defines };
        tables.entry(config::repository(&root)).or_insert(table);
    }
    Ok(tables)
}

/// Fails if a rule on the server, by its own name or the hub's, has no twin for the new name.
fn check_rules(config: &Config, section: &Section, old: &str, new: &str) -> Result<()> {
    let (roster, roots) = (Roster::new(Some(config), Side::local()?)?, projects(config));
    let folders = roots.iter().map(PathBuf::as_path);
    let folders =
        Vec::from_iter(folders.filter(|it| section.root().is_none_or(|root| root == *it)));
    let prefixes = [old, new].map(hub_names::prefix);
    for agent in roster.agents() {
        let rules = Rules::of(&roster, agent, &folders)?;
        let entries = [old, new].map(|name| agent.row.shape.nearest_name(name));
        let directly = entries.each_ref().map(|it| Reached::Directly(it));
        for [from, to] in [directly, prefixes.each_ref().map(|it| Reached::InHub(it))] {
            let lost = Vec::from_iter(rules.lost(from, to));
            let Some(first) = lost.first() else { continue };
            let of_file = lost.iter().filter(|rule| rule.file == first.file);
            let twins =
                of_file.map(|it| format!("`{}` beside `{}`", it.rewritten(from, to), it.text));
            Err(format!(
                "{} has a rule on '{old}', which would no longer match; first add {}",
                shown(&first.file),
                Vec::from_iter(twins).join(", ")
            ))?;
        }
    }
    Ok(())
}

impl ServerRename {
    pub fn has_new_name(&self, draft: &mut Draft) -> Result<bool> {
        Ok(sections_with(draft, &self.new)?.iter().any(|(section, _)| self.concerns(section)))
    }

    pub fn edit(&self, draft: &mut Draft) -> Result<()> {
        let ServerRename { old, new, .. } = self;
        let sections = sections_with(draft, old)?.into_iter().map(|(section, _)| section);
        let (renamed, others): (Vec<_>, Vec<_>) = sections.partition(|it| self.concerns(it));
        for section in renamed {
            let at = draft.servers_at(&section)?;
            draft.rename_key(&section, &at, old, new)?;
        }
        for (root, table) in &self.teams {
            if let TeamTable::Refines(restrictions) = table {
                self.restrict(draft, root, restrictions)?;
            }
        }
        // A profile goes on naming whatever other server has the old name.
        let is_refined = |it: &Section| it.root().is_some_and(|root| self.teams.contains_key(root));
        let keeps_old = !others.iter().all(is_refined)
            || self.teams.values().any(|it| *it == TeamTable::Defines);
        edit_profiles(draft, |servers| follow(servers, old, new, keeps_old));
        Ok(())
    }

    /// Gives the user's entry for a project the team's restrictions, under the new name.
    fn restrict(&self, draft: &mut Draft, root: &Path, restrictions: &Value) -> Result<()> {
        let section = Section::Local(root.into());
        let own = draft.servers(&section)?.remove(&self.new).unwrap_or(json!({}));
        let mut table = own.clone();
        let is_switched = own.get("enabled").or(own.get("disabled")).is_some();
        for (key, value) in agents::entry::fields(restrictions).filter(|_| is_refinement(&own)) {
            match (table.get_mut(key), value) {
                (Some(Value::Array(tools)), Value::Array(more)) => tools
                    .extend(Vec::from_iter(more.iter().filter(|it| !tools.contains(it)).cloned())),
                (None, _) if !(is_switched && key.ends_with("abled")) => table[key] = value.clone(),
                _ => {}
            }
        }
        if table == own {
            return Ok(());
        }
        draft.notes.say(format!(
            "{} restricts '{}'; your entry for that project now does so for '{}'",
            shown(&root.join(TEAM_FILE)),
            self.old,
            self.new
        ));
        draft.edit_servers(&section, vec![(self.new.clone(), table)], Vec::new())
    }

    /// Whether a table of the old name in this section is about the same server.
    fn concerns(&self, section: &Section) -> bool {
        *section == self.section
            || section.layer() == Layer::Local && self.counts_in(section.root())
    }

    fn counts_in(&self, folder: Option<&Path>) -> bool {
        let project = folder.map(config::repository);
        match self.section.root() {
            Some(root) => project.is_some_and(|it| it.starts_with(config::repository(root))),
            None => project.is_none_or(|it| self.teams.get(&it) != Some(&TeamTable::Defines)),
        }
    }

    /// The projects in which it is renamed. `None` stands for the user's servers.
    fn roots(&self, config: &Config) -> Vec<Option<PathBuf>> {
        if let Some(root) = self.section.root() {
            return vec![Some(root.into())];
        }
        let projects = config.known_projects().into_iter().filter(|it| self.counts_in(Some(it)));
        projects.map(Some).chain([None]).collect()
    }

    /// Moves what is stored under the server's name: its locks, installs and folders.
    pub fn move_files(&self, config: &Config) -> Result<()> {
        let ServerRename { old, new, .. } = self;
        match &self.section {
            Section::User => files::move_folder(&server_dir(old)?, &server_dir(new)?)?,
            Section::Team(root) => packages::rename_team_lock(config, root, old, new)?,
            Section::Local(_) => {}
        }
        for root in self.roots(config) {
            packages::rename_server(config, root.as_deref(), old, new)?;
            sandbox::rename_homes(old, new, root.as_deref())?;
        }
        Ok(())
    }

    /// Selections follow. So does what an agent has of the server: the fields that the user added
    /// to its entry, and that it had the server before twmcp came.
    pub fn follow(
        &self,
        config: &Config,
        record: &mut Record,
        set_aside: &mut SetAside,
    ) -> Result<()> {
        let ServerRename { old, new, .. } = self;
        let (own, roster) = (real_path(config.path())?, Roster::new(Some(config), Side::local()?)?);
        for (path, file) in &mut record.files {
            for (at, table) in &mut file.tables {
                let mut shape = None;
                let claims = table.claims.iter_mut().filter(|it| it.config == own);
                for claim in claims.filter(|it| self.counts_in(it.asked.folder.as_deref())) {
                    shape = roster.get(&claim.agent).map(|agent| &agent.row.shape);
                    follow(&mut claim.servers, old, new, false);
                    if let Selector::Names(names) | Selector::Adopted(names) =
                        &mut claim.asked.selector
                    {
                        follow(names, old, new, false);
                    }
                }
                let Some(shape) = shape else { continue };
                let (old_key, new_key) = (shape.nearest_name(old), shape.nearest_name(new));
                let mut was_adopted = table.adopted.contains(&old_key);
                for (key, written) in &mut table.entries {
                    if written.server.as_ref().unwrap_or(key) == old {
                        written.server = Some(new.clone());
                        was_adopted |= table.adopted.contains(key);
                    }
                }
                table.adopted.extend(was_adopted.then(|| new_key.clone()));
                let mut fields = set_aside.get(path, at);
                if let Some(kept) = fields.remove(&old_key) {
                    fields.insert(new_key, kept);
                    set_aside.set(path, at, fields);
                }
            }
        }
        Ok(())
    }
}

fn follow(names: &mut Vec<String>, old: &str, new: &str, keeps_old: bool) {
    match names.iter().position(|name| name == old) {
        Some(_) if keeps_old && names.iter().any(|name| name == new) => {}
        Some(at) if keeps_old => names.insert(at + 1, new.into()),
        Some(at) => names[at] = new.into(),
        None => {}
    }
}
