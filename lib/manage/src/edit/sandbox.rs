//! `twmcp sandbox`: turns a server's sandbox on or off, or adds to its grants.

use std::env;
use std::path::{Component, Path, PathBuf};

use config::host::{self, Pattern};
use config::{Config, Layer, Sandbox, files, paths, template};
use serde_json::{Value, json};

use super::servers::{check_known, is_refinement, not_in_scope};
use super::{Draft, Section};
use crate::Result;
use crate::table::sandbox_value;

/// `more` is as it was typed in the current folder; `None` ends the sandbox. Without `scope`, a
/// team's server is changed for this user alone.
pub fn sandbox(
    draft: &mut Draft,
    name: &str,
    scope: Option<Layer>,
    more: Option<Sandbox>,
) -> Result<()> {
    let config = draft.config.clone();
    check_known(&config, name)?;
    let layer = match scope.unwrap_or(deciding_layer(draft, name)?) {
        Layer::Team if scope.is_none() => Layer::Local,
        layer => layer,
    };
    let (seen, below) = match layer {
        Layer::User => (config.without_project(), None),
        Layer::Team => (config.without_local(), Some(config.without_project())),
        Layer::Local => (config.clone(), Some(config.without_local())),
    };
    if !seen.has_server(name) {
        Err(not_in_scope(layer, name))?;
    }
    let section = Section::of(layer, &config)?;
    let mut table = draft.servers(&section)?.remove(name).unwrap_or(json!({}));
    let below = below.filter(|_| is_refinement(&table));
    let inherited = below.and_then(|it| it.unexpanded(name, None).ok()?.sandbox);
    if layer == Layer::Team && inherited.is_some() {
        Err(format!("'{name}' has a sandbox of yours, which a team's file cannot change"))?;
    }

    let value = match more {
        None => inherited.map(|_| Value::Bool(false)),
        Some(more) => {
            let mut server = seen.unexpanded(name, None)?;
            let before = server.sandbox.clone();
            add(server.sandbox.get_or_insert_default(), more, &config)?;
            if let Some(why) = config::sandbox_obstacle(&server) {
                Err(format!("'{name}' can have no sandbox: the key {why}"))?;
            }
            if server.sandbox == before {
                return Ok(());
            }
            server.sandbox.map(sandbox_value)
        }
    };
    let Value::Object(keys) = &mut table else { return config.unexpanded(name, None).map(drop) };
    match value {
        Some(value) => keys.insert("sandbox".into(), value),
        None => keys.shift_remove("sandbox"),
    };
    match keys.is_empty() {
        true => draft.edit_servers(&section, Vec::new(), vec![name.into()]),
        false => draft.edit_servers(&section, vec![(name.into(), table)], Vec::new()),
    }
}

/// The last layer that defines the server, or has a say in its sandbox.
fn deciding_layer(draft: &mut Draft, name: &str) -> Result<Layer> {
    let config = draft.config.clone();
    let has_own = config.without_project().is_sandboxed(name, None);
    for layer in [Layer::Local, Layer::Team] {
        if config.names_in(layer).any(|it| it == name)
            && let Some(table) = draft.servers(&Section::of(layer, &config)?)?.get(name)
            && (!is_refinement(table)
                || table.get("sandbox").is_some() && (layer == Layer::Local || !has_own))
        {
            return Ok(layer);
        }
    }
    Ok(Layer::User)
}

fn add(sandbox: &mut Sandbox, more: Sandbox, config: &Config) -> Result<()> {
    let push =
        |list: &mut Vec<String>, new: String| list.extend((!list.contains(&new)).then_some(new));
    for entry in more.hosts {
        if entry != host::ANY {
            Pattern::parse(&entry).map_err(|flaw| format!("--host {flaw}"))?;
        }
        push(&mut sandbox.hosts, entry.trim().into());
    }
    for (list, typed) in [(&mut sandbox.read, more.read), (&mut sandbox.write, more.write)] {
        for path in typed {
            push(list, as_written(&path, config)?);
        }
    }
    sandbox.read.retain(|path| !sandbox.write.contains(path));
    Ok(())
}

/// A shell's relative path starts in the current folder, and the config's in the project's root.
fn as_written(typed: &str, config: &Config) -> Result<String> {
    if typed.is_empty() {
        Err("--read and --write take a path".to_owned())?;
    }
    if typed.starts_with('~') || typed.starts_with("${") {
        return Ok(typed.into());
    }
    // The shell has expanded `~`, and the config may be used on another machine.
    if let Ok(rest) = Path::new(typed).strip_prefix(paths::home()?) {
        return Ok(Path::new("~").iter().chain(rest).collect::<PathBuf>().display().to_string());
    }
    let here = files::real_path(&env::current_dir()?)?;
    let within = config.project().and_then(|root| here.strip_prefix(root).ok());
    let Some(within) = within.filter(|it| it.file_name().is_some()) else {
        return Ok(typed.into());
    };
    let mut path = PathBuf::from(template::escape(&within.to_string_lossy()));
    let mut rest = Path::new(typed).components().filter(|it| *it != Component::CurDir).peekable();
    while rest.peek() == Some(&Component::ParentDir) && path.pop() {
        rest.next();
    }
    path.extend(rest);
    Ok(Some(path.display().to_string()).filter(|it| !it.is_empty()).unwrap_or(".".into()))
}
