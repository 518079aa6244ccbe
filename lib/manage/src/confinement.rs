//! What a server's sandbox gives it in the current folder, and what it may yet need.

use std::env;
use std::path::Path;
use std::process::Command;

use compile::shown;
use config::text::shell_word;
use config::{Config, Connection, Process, Server, files, paths};
use packages::{Package, State};
use sandbox::{Access, FileSystem, Request, Sandbox};

use crate::Result;

#[derive(Default)]
pub struct Confinement {
    /// The grants as they are written, and then the paths that they lead to.
    pub lines: Vec<String>,
    pub notes: Vec<String>,
}

impl Confinement {
    pub fn of(config: &Config, name: &str) -> Result<Confinement> {
        let written = config.unexpanded(name, None)?;
        let mut report = Confinement::default();
        for agent in config.overridden_agents(name) {
            match config.unexpanded(name, Some(agent)).map(|it| it.sandbox) {
                Ok(own) if own == written.sandbox => {}
                Ok(own) => report.notes.push(format!(
                    "for {agent}, its overrides decide: {}",
                    own.map_or("no sandbox".into(), |it| it.to_string())
                )),
                Err(error) => report.notes.push(format!("for {agent}: {error}")),
            }
        }
        let Some(grants) = &written.sandbox else {
            report.lines.push(format!("'{name}' is not sandboxed"));
            return Ok(report);
        };
        report.lines.push(format!("'{name}' is sandboxed: {grants}"));
        if let Some(package) = Package::named(config, name, None) {
            report.add_package(&package);
        }
        if let Err(why) = report.add_files(config, &written) {
            report.notes.push(format!("it will not start here: {why}"));
        }
        Ok(report)
    }

    fn add_package(&mut self, package: &Package) {
        if let Some(why) = package.sandbox_obstacle() {
            self.notes.push(format!("it will not start: {why}"));
        }
        if matches!(package.state(), State::Unlocked) {
            self.notes.push(
                "after that, this command names any files that it has saved in its package".into(),
            );
        }
        for file in package.saved_files() {
            self.notes.push(format!(
                "it has saved {}, and in a sandbox it cannot change that file; move it to a \
                 folder that it may write, and tell the server of the new place",
                file.display()
            ));
        }
    }

    fn add_files(&mut self, config: &Config, written: &Server) -> Result<()> {
        let server = &without_secrets(config, written)?;
        let (Connection::Stdio(process), Connection::Stdio(typed)) =
            (&server.connection, &written.connection)
        else {
            return Ok(());
        };
        // Agents start a server in the project's root.
        let base = config.project().map_or_else(env::current_dir, |root| Ok(root.into()))?;
        let folder = process.folder(&base);
        let mut command = Command::new(&process.command);
        command.args(&process.args).envs(process.env.clone()).current_dir(&folder);
        let request = Request { server, config, command: &command, package: None };

        let seen = FileSystem::of(&request)?;
        for (path, access) in seen.granted() {
            let verb = match access {
                Some(Access::Read) => "reads",
                Some(Access::Write) => "writes",
                None => "cannot see twmcp's own",
            };
            self.lines.push(format!("    {verb} {}", shown(path)));
        }
        self.lines.push(format!("    has its home in {}", shown(seen.home())));
        if seen.granted().any(|(path, access)| access.is_some() && path.is_dir()) {
            self.notes.push(
                "everything in a granted folder is granted, dotenv files and sockets included"
                    .into(),
            );
        }
        for path in unseen_arguments(&seen, (typed, process), &folder, config) {
            let (name, path) = (shell_word(&server.name), shell_word(&path));
            self.notes.push(format!(
                "it cannot see its argument {path}; grant that with \
                 `twmcp sandbox {name} --read {path}`, or with --write"
            ));
        }
        let sandbox = Sandbox::new(&request)?;
        sandbox.obstacle().map_or(Ok(()), Err)?;
        self.notes.extend(sandbox.has_hosts().then(|| sandbox.old_node()).flatten());
        Ok(())
    }
}

/// With its paths expanded, even if a variable of its `env` has no value yet.
fn without_secrets(config: &Config, written: &Server) -> Result<Server> {
    let mut server = written.clone();
    if let Connection::Stdio(process) = &mut server.connection {
        process.env.retain(|(name, _)| name == "PATH");
    }
    config.expand(server, None)
}

/// The arguments that name a file out of its sight, each as it can be typed here.
fn unseen_arguments(
    seen: &FileSystem,
    (written, expanded): (&Process, &Process),
    folder: &Path,
    config: &Config,
) -> Vec<String> {
    let value = |arg: &str| match arg.split_once('=') {
        Some((_, value)) if arg.starts_with('-') => value.to_owned(),
        _ => arg.to_owned(),
    };
    let is_here = files::real_path(folder).ok() == files::real_path(".".as_ref()).ok();
    let mut unseen = Vec::new();
    for (written, arg) in written.args.iter().zip(&expanded.args) {
        let (written, arg) = (value(written), paths::untilde(&value(arg)));
        let path = folder.join(&arg);
        if arg.as_os_str().is_empty() || !path.exists() || seen.access(&path).is_some() {
            continue;
        }
        let typed = match arg.is_absolute() || is_here && expanded.cwd.is_none() {
            true => written,
            false if config.project() == Some(folder) => format!("${{workspaceFolder}}/{written}"),
            false => files::real_path(&path).unwrap_or(path).display().to_string(),
        };
        unseen.extend((!unseen.contains(&typed)).then_some(typed));
    }
    unseen
}
