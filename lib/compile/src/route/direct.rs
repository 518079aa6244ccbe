//! Entries that hold the server's own command or URL.

use std::path::Path;

use agents::{Kind, entry};
use config::template::{self, FOLDER};
use config::{Connection, Layer, Server};

use super::output::{Caveat, Compiled, spelled};
use super::reference::{NO_FOLDER, Referring};
use super::target::{Audience, Obstacle, Target};
use crate::view::Defined;

pub fn entry(defined: &Defined, target: &Target) -> Result<Compiled, Obstacle> {
    if defined.variables.iter().any(|variable| variable.has_command) {
        return Err(Obstacle::Detour("a command gives its secret"));
    }
    let refers = target.refers(defined);
    let is_stored = defined.variables.iter().any(|variable| variable.stored.is_some());
    if is_stored && target.refers_by_itself(defined) && target.audience == Audience::Me {
        return Err(Obstacle::Detour("agents do not read the env_file"));
    }
    let mut server = if refers { defined.written.clone() } else { defined.expanded.clone()? };
    anchor(&mut server, defined, target, refers)?;
    if let Some(lack) = entry::lack(&server, target.shape) {
        return Err(Obstacle::Detour(lack));
    }
    if refers {
        return Referring { target, defined, caveats: Vec::new() }.entry(server);
    }
    let spells_folder = target.shape.variables.as_ref().is_some_and(|it| it.folder.is_some());
    let knows_folder = match target.kind {
        Kind::User => spells_folder,
        Kind::Project => true,
        // A repository's worktrees share this table.
        Kind::Local => false,
    };
    if !knows_folder && defined.uses_folder() && names_folder(&defined.written, &server) {
        return Err(NO_FOLDER);
    }
    if target.windows && !server.windows && !server.secrets.is_empty() {
        return Err(Obstacle::Detour("secrets stay on the Linux side"));
    }
    let overridden =
        defined.variables.iter().filter(|it| it.stored.is_some() && it.is_from_shell());
    let caveats = overridden.map(|it| Caveat::ShellWins(it.name.clone())).collect();
    Ok(Compiled { is_expanded: true, caveats, ..spelled(server, target.shape, false)? })
}

/// Whether what is left of a server refers to the project's root.
fn names_folder(written: &Server, server: &Server) -> bool {
    let mut written = written.clone();
    if let (Connection::Stdio(all), Connection::Stdio(left)) =
        (&mut written.connection, &server.connection)
    {
        all.cwd.take_if(|_| left.cwd.is_none());
    }
    written.variable_names().iter().any(|name| name == FOLDER)
}

/// Makes `cwd` and `env_file` mean to the agent what they mean in the config.
fn anchor(
    server: &mut Server,
    defined: &Defined,
    target: &Target,
    is_template: bool,
) -> Result<(), Obstacle> {
    let config = &target.view.config;
    let (Connection::Stdio(process), Connection::Stdio(written)) =
        (&mut server.connection, &defined.written.connection)
    else {
        server.env_file = None;
        return Ok(());
    };
    let text = |path: &Path| match is_template {
        true => template::escape(&path.to_string_lossy()),
        false => path.to_string_lossy().into(),
    };
    let root = config.project().filter(|_| config.layer(&server.name) != Some(Layer::User));
    let own_root = root.filter(|_| target.kind == Kind::Project && target.audience == Audience::Me);
    let is_root =
        written.cwd.as_deref().is_some_and(|cwd| [".", "${workspaceFolder}"].contains(&cwd));
    let is_relative = |cwd: &String| Path::new(cwd).is_relative() && !cwd.starts_with(['$', '~']);
    match (&mut process.cwd, own_root) {
        // That is where the agent starts it anyway.
        (cwd, _) if is_root && !target.shape.cwd && target.kind != Kind::User => *cwd = None,
        (Some(cwd), Some(root)) if is_relative(cwd) => *cwd = format!("{}/{cwd}", text(root)),
        // The agent may be started in a subfolder.
        (cwd @ None, Some(root)) if target.shape.cwd => *cwd = Some(text(root)),
        _ => {}
    }
    if server.env_file.is_some()
        && let Some(file) = config.env_file(&server.name, defined.overrides.as_deref())?
    {
        let within = config.folder().and_then(|folder| file.strip_prefix(folder).ok());
        server.env_file = Some(match within.filter(|_| is_template) {
            Some(rest) => format!("${{{FOLDER}}}/{}", text(rest)),
            None => text(&file),
        });
    }
    Ok(())
}
