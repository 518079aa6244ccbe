//! `remove`, `enable` and `disable`.

use std::collections::BTreeSet;
use std::path::PathBuf;

use agents::entry::fields;
use compile::shown;
use config::{Config, Layer};
use document::Edit;
use serde_json::{Value, json};

use super::{Draft, Section};
use crate::Result;

const LAYERS: [Layer; 3] = [Layer::User, Layer::Team, Layer::Local];

/// Takes servers out of the config, and out of its profiles.
pub fn remove(draft: &mut Draft, names: &[String], scope: Option<Layer>) -> Result<()> {
    let config = draft.config.clone();
    let mut gone = BTreeSet::new();
    for name in names {
        let section = defining_section(draft, name, scope)?;
        let others = sections_with(draft, name)?;
        let (refinements, definitions): (Vec<_>, Vec<_>) = others
            .into_iter()
            .filter(|(it, _)| *it != section)
            .partition(|(_, table)| is_refinement(table));
        let is_within = |other: &Section| {
            other.layer() == Layer::Local
                && (section == Section::User || other.root() == section.root())
        };
        if definitions.is_empty() {
            for (other, _) in refinements.iter().filter(|(other, _)| is_within(other)) {
                draft.edit_servers(other, Vec::new(), vec![name.clone()])?;
            }
            gone.insert(name.as_str());
        }
        let dotenv = draft.dotenv(&section)?;
        for variable in section
            .view(&config)?
            .unexpanded(name, None)
            .map(|it| it.variable_names())
            .unwrap_or_default()
        {
            if dotenv.values.contains_key(&variable) {
                draft.notes.list(format!("{} still has", shown(&dotenv.path)), &variable, "");
            }
        }
        draft.edit_servers(&section, Vec::new(), vec![name.clone()])?;
    }
    edit_profiles(draft, |servers| servers.retain(|name| !gone.contains(name.as_str())));
    Ok(())
}

/// For a name that [`remove`] has taken out of `before`: deletes its locks, and keeps its files
/// from the next server of that name. Returns where those files are.
pub fn clear_name(before: &Config, after: &Config, name: &str) -> Result<Vec<PathBuf>> {
    let mut kept = packages::forget_server(after, name)?;
    let is_users = |config: &Config| config.names_in(Layer::User).any(|it| it == name);
    if is_users(before) && !is_users(after) {
        kept.extend(sandbox::set_homes_aside(name, None)?);
    } else if before.defining_layer(name) != after.defining_layer(name) {
        kept.extend(sandbox::set_homes_aside(name, before.project())?);
    }
    Ok(kept)
}

/// Without `scope`, a team's server is switched for this user alone.
pub fn switch(draft: &mut Draft, names: &[String], scope: Option<Layer>, on: bool) -> Result<()> {
    let config = draft.config.clone();
    for name in names {
        check_known(&config, name)?;
        let last = config.layer(name).filter(|layer| *layer != Layer::Team).unwrap_or(Layer::Local);
        let layer = scope.unwrap_or(last);
        let section = Section::of(layer, &config)?;
        let mut table = draft.servers(&section)?.remove(name);
        let below = match layer {
            Layer::User => None,
            Layer::Team => Some(config.without_project()),
            Layer::Local => Some(config.without_local()),
        };
        let below = below.filter(|it| it.has_server(name)).map(|it| it.is_enabled(name, None));
        if table.is_none() && below.is_none() {
            Err(not_in_scope(layer, name))?;
        }
        let default = below.filter(|_| table.as_ref().is_none_or(is_refinement)).unwrap_or(true);
        let Value::Object(keys) = table.get_or_insert(json!({})) else {
            Err(config.unexpanded(name, None).err().unwrap_or_else(|| config.unknown_server(name)))?
        };
        keys.shift_remove("disabled");
        if on == default {
            keys.shift_remove("enabled");
        } else {
            keys.insert("enabled".into(), on.into());
        }
        match table.filter(|table| fields(table).next().is_some()) {
            Some(table) => draft.edit_servers(&section, vec![(name.clone(), table)], Vec::new())?,
            None => draft.edit_servers(&section, Vec::new(), vec![name.clone()])?,
        }
    }
    Ok(())
}

/// The one layer here that defines a server, or the one that `scope` names.
pub(super) fn defining_section(
    draft: &mut Draft,
    name: &str,
    scope: Option<Layer>,
) -> Result<Section> {
    let config = draft.config.clone();
    if scope != Some(Layer::User) || !config.has_server(name) {
        check_known(&config, name)?;
    }
    let mut found = Vec::new();
    for layer in LAYERS.into_iter().filter(|layer| config.names_in(*layer).any(|it| it == name)) {
        let section = Section::of(layer, &config)?;
        let is_definition =
            draft.servers(&section)?.get(name).is_some_and(|table| !is_refinement(table));
        if scope
            .map_or(is_definition || config.defining_layer(name) == Some(layer), |it| it == layer)
        {
            found.push(section);
        }
    }
    match (&found[..], scope) {
        ([section], _) => Ok(section.clone()),
        ([], scope) => Err(not_in_scope(scope.unwrap_or(Layer::User), name))?,
        _ => {
            let scopes =
                Vec::from_iter(found.iter().map(|section| format!("--scope {}", section.layer())));
            Err(format!("'{name}' is in more than one scope; add {}", scopes.join(" or ")))?
        }
    }
}

/// Every table that has a server of this name: the user's, this team's, and every project's.
pub(super) fn sections_with(draft: &mut Draft, name: &str) -> Result<Vec<(Section, Value)>> {
    let config = draft.config.clone();
    let mut sections = vec![Section::User];
    sections.extend(
        config
            .project()
            .filter(|_| config.team_path().is_some())
            .map(|it| Section::Team(it.into())),
    );
    for root in config.known_projects() {
        let there = config.in_project(&root, None)?;
        // A worktree's entry is its main checkout's.
        if there.names_in(Layer::Local).any(|it| it == name) && config::repository(&root) == root {
            let here = config.project().filter(|_| config.project_key() == there.project_key());
            sections.push(Section::Local(here.map_or(root, Into::into)));
        }
    }
    let mut found = Vec::new();
    for section in sections {
        found.extend(draft.servers(&section)?.remove(name).map(|table| (section, table)));
    }
    Ok(found)
}

pub(super) fn edit_profiles(draft: &mut Draft, change: impl Fn(&mut Vec<String>)) {
    let mut set = Vec::new();
    for (profile, servers) in draft.config.profiles() {
        let mut changed = servers.clone();
        change(&mut changed);
        set.extend((changed != *servers).then(|| (profile.clone(), changed.into())));
    }
    if !set.is_empty() {
        draft.edit_user_file(Edit { at: vec!["profiles".into()], set, ..Edit::default() });
    }
}

/// Whether the table only adds to an earlier layer's server.
pub(super) fn is_refinement(table: &Value) -> bool {
    let overrides = fields(&table["overrides"]).map(|(_, keys)| keys);
    let reaches_a_server = |keys: &Value| {
        ["command", "url", "builtin"].iter().any(|key| keys.get(key).is_some())
            || keys["type"].as_str().is_some_and(|it| it.eq_ignore_ascii_case("builtin"))
    };
    table.is_object() && !overrides.chain([table]).any(reaches_a_server)
}

pub(super) fn not_in_scope(layer: Layer, name: &str) -> String {
    format!("the {layer} scope has no server '{name}'; `twmcp servers` shows where it is")
}

pub(super) fn check_known(config: &Config, name: &str) -> Result<()> {
    if let Some(why) = config.untrusted().filter(|_| config.is_refused(name)) {
        Err(format!("'{name}' is refused: {why}"))?;
    }
    if config.has_server(name) {
        return Ok(());
    }
    let has_it = |root: &PathBuf| config.in_folder(root).is_ok_and(|it| it.has_server(name));
    match config.known_projects().into_iter().find(has_it) {
        Some(root) => {
            Err(format!("'{name}' belongs to the project {}; run this there", shown(&root)))?
        }
        None => Err(config.unknown_server(name)),
    }
}
