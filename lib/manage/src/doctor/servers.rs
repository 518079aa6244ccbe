//! Faults of the config's own servers.

use std::collections::{BTreeSet, HashMap};
use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use agents::entry::digest;
use compile::route::literal_secrets;
use compile::shown;
use compile::view::View;
use config::program::{self, STORED_PATH};
use config::text::shell_word;
use config::{Connection, Error, Layer, Process, Server};

use super::finding::{Findings, Kind};
use super::loads::{Loaded, Loads, Owner};
use crate::table::unset_variables;

/// What an agent that is started from a desktop searches.
const DESKTOP_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// The variables that have no value, and the servers that lack one of those or a program.
#[derive(Default)]
pub struct Lacks {
    pub variables: BTreeSet<String>,
    pub servers: BTreeSet<String>,
}

/// Checks each server as the agents that are here get it.
pub fn check(view: &View, agents: &[Loads], findings: &mut Findings) -> Lacks {
    let config = &view.config;
    let (mut lacks, mut meanings) = (Lacks::default(), HashMap::new());
    for name in config.server_names().filter(|it| !config.is_refused(it)) {
        let overrides = agents.iter().filter_map(|it| view.overrides(name, &it.name, false));
        for agent in
            [None].into_iter().chain(overrides.map(Some)).filter(|it| config.is_enabled(name, *it))
        {
            if let Err(error) = check_start(view, name, agent, &mut lacks, findings) {
                findings.fault(Kind::Config, error.to_string(), "twmcp edit");
            }
        }
        let Some(defined) = view.defined(name, None).ok().filter(|_| config.is_enabled(name, None))
        else {
            continue;
        };
        if !literal_secrets(&mut defined.written.clone()).0.is_empty() {
            let message = format!("{}: holds a secret in clear text", config.locate(name, &[]));
            findings.fault(
                Kind::Secret,
                message,
                format!("twmcp secret move {}", shell_word(name)),
            );
        }
        if let Some(twin) = meanings.insert(digest(&defined.meaning(true).into()), name) {
            // A project's server is switched off there alone.
            let spare = if config.layer(name) == Some(Layer::User)
                && config.layer(twin) != Some(Layer::User)
            {
                twin
            } else {
                name
            };
            let message = format!("'{twin}' and '{name}' are the same server");
            findings.fault(
                Kind::Duplicate,
                message,
                format!("twmcp disable {}", shell_word(spare)),
            );
        }
    }
    lacks
}

/// Looks for its variables and programs.
fn check_start(
    view: &View,
    name: &str,
    agent: Option<&str>,
    lacks: &mut Lacks,
    findings: &mut Findings,
) -> crate::Result<()> {
    let (config, defined) = (&view.config, view.defined(name, agent)?);
    let variables = config.variables_of(&defined.written, agent)?;
    for variable in &unset_variables(&defined.written, &variables) {
        lacks.variables.insert(variable.clone());
        lacks.servers.insert(name.into());
        let needs = format!("'{name}' needs the variable {variable}");
        if variables.is_withheld(variable) {
            let message = format!("{needs}, and this project is not trusted with your general one");
            findings.fault(Kind::Variable, message, "twmcp trust");
        } else {
            let fix =
                config.command_to_set(config.defining_layer(name).unwrap_or(Layer::User), variable);
            findings.fault(Kind::Variable, format!("{needs}, which is not set"), fix);
        }
    }
    let server = match config.resolve(name, agent) {
        _ if defined.written.windows => return Ok(()),
        Err(Error::Unresolved(_)) => return Ok(()),
        resolved => resolved?,
    };
    for (process, folder) in programs(&server, config.folder()) {
        if process.program(&folder).is_none() {
            lacks.servers.insert(name.into());
            let (whose, fix) = match &defined.overrides {
                Some(agent)
                    if config
                        .resolve(name, None)
                        .is_ok_and(|it| it.connection != server.connection) =>
                {
                    (format!(" for {agent}"), "twmcp edit".into())
                }
                _ => (String::new(), format!("twmcp disable {}", shell_word(name))),
            };
            let command = findings.command(&process.command);
            let message = format!(
                "'{name}'{whose} needs the command {command}, which was not found; \
                 install it, correct it with `twmcp edit`, or do without"
            );
            findings.fault(Kind::Command, message, fix);
        }
    }
    Ok(())
}

/// An agent that is started from a desktop finds a program only by the PATH in wmcp's entry.
pub fn check_stored_paths(view: &View, agents: &[Loads], findings: &mut Findings) {
    let config = &view.config;
    let projects =
        Vec::from_iter(config.known_projects().into_iter().chain(config.project().map(Into::into)));
    let lasting = program::lasting_folders(&env::var_os("PATH").unwrap_or_default(), &projects);
    let lasting = env::join_paths(lasting).unwrap_or_default();
    for entry in agents.iter().flat_map(|it| &it.servers).filter(|it| it.owner == Owner::Twmcp) {
        let Some(stored) = stored_path(entry) else { continue };
        for name in entry.servers() {
            let agent = view.overrides(name, &entry.agent, false);
            let defined = config.has_server(name).then(|| view.defined(name, agent).ok()).flatten();
            let server = defined.as_ref().and_then(|it| it.expanded.as_ref().ok());
            for (process, folder) in server.into_iter().flat_map(|it| programs(it, config.folder()))
            {
                let is_in = |path: &OsString| {
                    program::find(&process.command, Some(path), &folder).is_some()
                };
                if process.env.iter().all(|(name, _)| name != "PATH")
                    && !is_in(&stored)
                    && is_in(&lasting)
                {
                    let (command, file) = (findings.command(&process.command), shown(&entry.file));
                    let message =
                        format!("the PATH that is stored in {file} lacks the command {command}");
                    findings.fault(Kind::Command, message, "twmcp sync --renew-path");
                }
            }
        }
    }
}

fn stored_path(entry: &Loaded) -> Option<OsString> {
    let Connection::Stdio(process) = entry.connection().filter(|_| entry.leads_to_config)? else {
        return None;
    };
    let (_, stored) = process.env.iter().find(|(name, _)| name == STORED_PATH)?;
    env::join_paths(env::split_paths(DESKTOP_PATH).chain(env::split_paths(stored))).ok()
}

/// The server's own program and those that give its headers and secrets, each with its folder.
fn programs(server: &Server, folder: Option<&Path>) -> Vec<(Process, PathBuf)> {
    let named = |command: &String| Process { command: command.clone(), ..Process::default() };
    let own = match &server.connection {
        Connection::Stdio(process) => Some(process.clone()),
        Connection::Remote(remote) => remote.headers_command.first().map(named),
        Connection::Builtin(_) => None,
    };
    let within = |it: &Process| it.folder(folder.unwrap_or(Path::new(".")));
    let helpers = server.commands.iter().map(|it| (named(&it.words[0]), it.folder.clone()));
    own.map(|it| (it.clone(), within(&it))).into_iter().chain(helpers).collect()
}
