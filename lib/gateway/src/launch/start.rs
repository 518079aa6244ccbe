//! One start of a server. Every child and every connection to a remote begins here.

use std::env;
use std::process::Command;
use std::sync::Arc;

use activity::Source;
use config::{Connection, Process, Transport};
use upstream::{BeginRun, Options, Remote, Target};

use super::{Requester, Role, SandboxReport, lock, sandbox};
use crate::auth;
use crate::definitions::definition::Definition;

/// Holds the marks of the gateways above a process, so that each knows its own requests again.
const VIA_VARIABLE: &str = "WMCP_VIA";
/// Lists the servers that the processes above this one are serving on stdio.
const SERVING_VARIABLE: &str = "WMCP_SERVING";

pub struct Start {
    pub definition: Arc<Definition>,
    pub requester: Requester,
    /// What its one client calls itself. A shared server has none.
    pub client: Option<String>,
    pub role: Role,
    pub sandbox: Option<Arc<SandboxReport>>,
}

impl Start {
    /// Runs on a thread of its own, and may take its time. An error fails the waiting calls.
    pub fn run(self, options: &mut Options) -> Result<Target, String> {
        let server = self.definition.server.with_commands_run().map_err(|it| it.to_string())?;
        options.secrets = self.definition.secrets(server.secrets.clone());
        options.start_timeout = match self.role {
            Role::Inspect { start_timeout: Some(timeout) } => timeout,
            _ => server.startup_timeout.unwrap_or(upstream::START_TIMEOUT),
        };
        options.history = self.history(options.shared, None);
        match &server.connection {
            Connection::Stdio(process) => self.child(&server, process, options),
            Connection::Remote(remote) => Ok(self.remote(remote, options)),
            Connection::Builtin(_) => unreachable!("a built-in server has no upstream"),
        }
    }

    /// `server` and its `written` command have the values of their variables.
    fn child(
        self,
        server: &config::Server,
        written: &Process,
        options: &mut Options,
    ) -> Result<Target, String> {
        self.refuse_loop()?;
        self.create_folder()?;
        let packages::Start { installed, in_use, .. } = lock::start(&self.definition, server)?;
        if let Some(installed) = &installed {
            options.history = self.history(options.shared, Some(installed.version.clone()));
        }
        let process = installed.as_ref().map_or(written, |installed| &installed.process).clone();
        if server.sandbox.is_some() {
            let (command, package) = (self.command(&process), installed.map(|it| it.folder));
            return sandbox::confine(&self, &command, package.as_deref(), in_use, options)
                .map(Target::Child);
        }
        Ok(Target::Child(Arc::new(move || {
            let mut command = self.command(&process);
            in_use.iter().for_each(|in_use| in_use.pass_to(&mut command));
            command
        })))
    }

    fn remote(&self, remote: &config::Remote, options: &mut Options) -> Target {
        let Definition { server, neighbours, .. } = &*self.definition;
        if self.role == Role::Stdio {
            options.start_timeout =
                options.start_timeout.saturating_add(auth::time_for_the_user(remote));
        }
        // A refused key from a command is fetched again, which a browser must not hold up.
        let has_fetched_key = !server.commands.is_empty() && remote.auth.is_none();
        let may_ask = self.role == Role::Stdio && !has_fetched_key;
        let config = neighbours.config.clone();
        let via = self.via().map(|via| ("Via".to_owned(), via));
        Target::Remote(Remote {
            url: remote.url.clone(),
            credentials: auth::credentials(&server.name, remote, config, may_ask),
            headers: remote.headers.iter().cloned().chain(via).collect(),
            legacy_sse: remote.transport == Transport::Sse,
        })
    }

    /// What this start is logged under. A `shared` one is no one agent's.
    pub fn source(&self, shared: bool) -> Source {
        let Requester { client, source, .. } = &self.requester;
        let mut source = source.clone();
        source.agent = source.agent.or_else(|| self.client.as_ref().or(client.as_ref()).cloned());
        source.agent.take_if(|_| shared);
        source
    }

    /// `version` is the locked one.
    fn history(&self, shared: bool, version: Option<String>) -> Option<BeginRun> {
        let source = self.source(shared);
        let client = self.requester.client.clone().or(self.client.clone()).filter(|_| !shared);
        let begin = move |pid| source.run(pid, client.as_deref(), version.as_deref());
        (!self.requester.is_for_gateway).then(|| Arc::new(begin) as BeginRun)
    }

    fn refuse_loop(&self) -> Result<(), String> {
        if env::var(SERVING_VARIABLE).is_ok_and(|above| above.contains(&self.serving())) {
            let name = &self.definition.server.name;
            return Err(format!(
                "the server '{name}' starts itself: its `command` leads back to `wmcp serve`"
            ));
        }
        Ok(())
    }

    fn create_folder(&self) -> Result<(), String> {
        match config::paths::server_dir(&self.definition.server.name) {
            Ok(private) if self.definition.folder.as_ref() == Some(&private) => {
                config::files::prepare_state_dir()
                    .and_then(|_| config::files::create_private_dir(&private))
                    .map_err(|cause| cause.to_string())
            }
            _ => Ok(()),
        }
    }

    fn command(&self, process: &Process) -> Command {
        let Definition { server, neighbours, folder, .. } = &*self.definition;
        let mut command = Command::new(&process.command);
        for name in neighbours.withheld_from(server) {
            command.env_remove(name);
        }
        if self.role == Role::Stdio {
            let above = env::var(SERVING_VARIABLE).unwrap_or_default();
            command.env(SERVING_VARIABLE, above + &self.serving());
        }
        if let Some(folder) = folder {
            command.current_dir(folder);
            // Shells and some programs believe this variable rather than the system.
            if env::var_os("PWD").is_some() {
                command.env("PWD", std::path::absolute(folder).unwrap_or_default());
            }
        }
        command
            .args(&process.args)
            .envs(self.via().map(|via| (VIA_VARIABLE, via)))
            .envs(process.env.iter().cloned());
        command
    }

    fn via(&self) -> Option<String> {
        let own = match &self.role {
            Role::Http { mark } => Some(format!("1.1 {mark}")),
            _ => None,
        };
        let above = env::var(VIA_VARIABLE).ok();
        above.into_iter().chain(own).reduce(|above, own| format!("{above}, {own}"))
    }

    /// Names the server among those that `wmcp serve` is serving.
    fn serving(&self) -> String {
        let config = self.definition.config();
        let path = config.and_then(|config| config::files::real_path(config.path()).ok());
        format!("{:?}", (path, &self.definition.server.name))
    }
}
