//! Decides how an agent reaches a server, and gives the entry that does it.

mod direct;
mod launcher;
mod output;
mod reference;
mod target;

use std::path::{Path, PathBuf};
use std::time::Duration;

use agents::{Kind, Quirk, wsl};
use config::template::FOLDER;
use config::{
    Config, Connection, FORWARDED, Layer, Origin, Remote, Secrets, Server, Via, gateway, paths,
};

use launcher::{Launcher, Serving};
pub use launcher::{is_launcher, wmcp_path};
use output::spelled;
pub use output::{
    ANY_FOLDER, Caveat, Compiled, literal_secrets, original, secrecy_of, with_defaults,
};
use reference::Referring;
use target::Obstacle;
pub use target::{Audience, Fault, Setting, TOKEN_VARIABLE, Target};

use crate::view::{Defined, Variable};

/// Every agent passes these on, and so does a service manager.
const ALWAYS_SET: [&str; 6] = ["HOME", "USER", "LOGNAME", "PATH", "PWD", FOLDER];

pub struct Router {
    /// The config's real path, unless wmcp would find it by itself on any machine.
    unusual_config: Option<PathBuf>,
    /// The gateway's, or a stand-in for one that is yet to be made.
    token: String,
    launcher: Result<Launcher, String>,
    /// What takes a Windows agent into this distribution.
    wsl_account: Result<Vec<String>, String>,
}

pub enum Routed {
    Entry(Compiled),
    /// The agent has to do without the server, for this reason.
    Skipped(String),
}

impl Router {
    /// Looks up all that entries for these targets may need. `real` is the config's real path.
    pub fn find(config: &Config, real: &Path, targets: &[Target]) -> crate::Result<Router> {
        let uses_gateway = targets.iter().any(Target::uses_gateway);
        let token = if uses_gateway { gateway::existing_token()? } else { None };
        let crosses = targets.iter().any(|target| target.windows);
        Ok(Router {
            unusual_config: paths::default_config()
                .is_ok_and(|it| it != config.path())
                .then(|| real.into()),
            token: token.unwrap_or("not-made-yet".into()),
            launcher: Launcher::find(config),
            wsl_account: if crosses { wsl::account() } else { Ok(Vec::new()) },
        })
    }

    /// See [`Launcher::renewed_path`].
    pub fn renewed_path(&self, stored: &str, is_compile: bool) -> Option<String> {
        self.launcher.as_ref().ok()?.renewed_path(stored, is_compile)
    }

    /// With a `detour`, the server goes through wmcp for that reason, whatever the route.
    pub fn entry(
        &self,
        defined: &Defined,
        target: &Target,
        detour: Option<&'static str>,
    ) -> Result<Routed, Fault> {
        let (shape, written) = (target.shape, &defined.written);
        let skip = |why: &str| Ok(Routed::Skipped(why.into()));
        let is_windows_program = written.windows && !cfg!(windows);
        let attempt = match (target.via(defined), &written.connection, detour) {
            _ if is_windows_program && !target.windows => return skip("it is a Windows program"),
            _ if defined.uses_folder() && !target.has_folder => {
                return skip("it needs a project's folder, and the agent has none");
            }
            _ if is_windows_program => match direct::entry(defined, target) {
                Err(Obstacle::Detour(why)) => {
                    return skip(&format!("{why}, and wmcp runs no Windows program"));
                }
                attempt => attempt,
            },
            (Via::Direct | Via::Stdio, Connection::Stdio(process), _)
                if !process.pass_env.is_empty() && !shape.passes_variables() =>
            {
                return skip("it passes no variables on; move those of `pass_env` to `env`");
            }
            (Via::Stdio, ..) => return self.launched(defined, target, None).map(Routed::Entry),
            (.., Some(why)) => Err(Obstacle::Detour(why)),
            (Via::Http, ..) => self.through_gateway(defined, target),
            (_, Connection::Remote(remote), _)
                if !target.bridges(defined)
                    && remote.auth.is_none()
                    && !remote.tries_both
                    && shape.endpoint(remote.transport).is_none() =>
            {
                let kind = written.connection.kind();
                return skip(&format!("it has no {kind} transport; --via stdio gives it one"));
            }
            (_, Connection::Stdio(_), _) if target.windows => {
                return self.launched(defined, target, None).map(Routed::Entry);
            }
            _ => direct::entry(defined, target).and_then(|entry| target.keep_private(entry)),
        };
        let why = match attempt {
            Ok(entry) => return Ok(Routed::Entry(entry)),
            Err(Obstacle::Fault(fault)) => return Err(fault),
            Err(Obstacle::Detour(why)) => why,
        };
        let name = &written.name;
        let mut entry = self.launched(defined, target, None).map_err(|fault| match fault {
            Fault::Agent(lack) => Fault::Agent(format!("'{name}' needs wmcp, since {why}; {lack}")),
            other => other,
        })?;
        entry.caveats.push(Caveat::Detour { server: name.clone(), why });
        Ok(Routed::Entry(entry))
    }

    /// The one entry of `--via hub`. `members` are the servers that it may come to serve.
    pub fn hub(
        &self,
        target: &Target,
        flags: Vec<&str>,
        members: &[&Defined],
    ) -> Result<Compiled, Fault> {
        /// No agent waits longer for a call by itself.
        const LONGEST_USUAL: Duration = Duration::from_secs(600);
        let serving = Serving {
            flags,
            agent: Some(target.agent),
            starts_children: true,
            ..Serving::default()
        };
        let longest = members.iter().filter_map(|member| member.written.timeout).max();
        let limits = Server {
            timeout: longest.map(|longest| longest.max(LONGEST_USUAL)),
            ..Server::new("", Connection::Builtin(String::new()))
        };
        self.wmcp(target, &serving, &limits, members)
    }

    /// An entry that starts wmcp: to run the server itself, or as a bridge to `gateway`.
    fn launched(
        &self,
        defined: &Defined,
        target: &Target,
        gateway: Option<&str>,
    ) -> Result<Compiled, Fault> {
        let caveats = check_for_launch(defined, target)?;
        let written = &defined.written;
        let serving = Serving {
            server: Some(&written.name),
            flags: Vec::new(),
            agent: defined.overrides.as_deref(),
            gateway,
            starts_children: gateway.is_none() && starts_children(defined),
        };
        let served = gateway.is_none().then_some(defined);
        Ok(Compiled { caveats, ..self.wmcp(target, &serving, written, served.as_slice())? })
    }

    /// The agent gets the timeouts of `limits` too, so that it waits as long as wmcp does.
    fn wmcp(
        &self,
        target: &Target,
        serving: &Serving,
        limits: &Server,
        served: &[&Defined],
    ) -> Result<Compiled, Fault> {
        let mut process = self.launcher_for(target, serving).map_err(Fault::Agent)?;
        if !target.shape.inherits_env && !target.windows {
            process.pass_env = needed_variables(served, target);
            let by_name =
                target.shape.variables.as_ref().is_none_or(|it| it.quirk == Quirk::ByName);
            if !by_name && !process.pass_env.is_empty() {
                process.env.push((FORWARDED.into(), process.pass_env.join(",")));
            }
        }
        let entry = spelled(with_limits(Connection::Stdio(process), limits), target.shape, true);
        entry.map_err(|_| {
            Fault::Agent(format!("the agent would expand a `$` in '{}' or in a path", limits.name))
        })
    }

    fn launcher_for(&self, target: &Target, serving: &Serving) -> Result<config::Process, String> {
        if target.audience != Audience::Me {
            let config =
                self.unusual_config.as_deref().filter(|_| target.audience == Audience::Clones);
            return Ok(Launcher::portable(config, target.view.config.folder())?.process(serving));
        }
        let process = self.launcher.as_ref()?.process(serving);
        Ok(if target.windows { wsl::wrap(process, self.wsl_account.as_ref()?) } else { process })
    }

    fn through_gateway(&self, defined: &Defined, target: &Target) -> Result<Compiled, Obstacle> {
        let (config, written) = (&target.view.config, &defined.written);
        let port = target.port.map_or_else(gateway::port, Ok).map_err(config::Error::from)?;
        let origin = format!("http://localhost:{port}");
        let project = config
            .folder()
            .filter(|_| target.kind == Kind::Project && target.audience == Audience::Me);
        let is_projects = config.layer(&written.name) != Some(Layer::User);

        let needs_folder = written.needs_project();
        if project.is_none() && target.kind != Kind::Local && (is_projects || needs_folder) {
            return Err(Obstacle::Detour("it needs a project, which this file cannot name"));
        }
        // A bridge tells the gateway its own project, which for a local entry may be a worktree.
        if target.shape.http.is_none() || target.kind == Kind::Local {
            return Ok(self.launched(defined, target, Some(&origin))?);
        }
        let caveats = check_for_launch(defined, target)?;
        let url = gateway::url(&origin, &written.name, defined.overrides.as_deref(), project);
        let with_token = |url: String, token: &str| {
            let headers = vec![("Authorization".into(), format!("Bearer {token}"))];
            with_limits(Connection::Remote(Remote { url, headers, ..Remote::default() }), written)
        };
        let attempt = if target.secrets.with(None) == Secrets::Reference {
            let server = with_token(url, &format!("${{{TOKEN_VARIABLE}}}"));
            let caveats = caveats.into_iter().chain([Caveat::NeedsTokenVariable]).collect();
            Referring { target, defined, caveats }.entry(server)
        } else {
            let server =
                Server { secrets: vec![self.token.clone()], ..with_token(url, &self.token) };
            spelled(server, target.shape, false).map(|entry| Compiled { caveats, ..entry })
        };
        match attempt.and_then(|entry| target.keep_private(entry)) {
            Err(Obstacle::Detour(_)) => Ok(self.launched(defined, target, Some(&origin))?),
            attempt => attempt,
        }
    }
}

fn with_limits(connection: Connection, limits: &Server) -> Server {
    let Server { startup_timeout, timeout, .. } = *limits;
    Server { startup_timeout, timeout, ..Server::new(&limits.name, connection) }
}

fn starts_children(defined: &Defined) -> bool {
    defined.variables.iter().any(|variable| variable.has_command)
        || match &defined.written.connection {
            Connection::Stdio(_) => true,
            Connection::Remote(remote) => !remote.headers_command.is_empty(),
            Connection::Builtin(_) => false,
        }
}

/// What wmcp can only get from the agent's environment. A teammate may keep anything there.
fn needed_variables(served: &[&Defined], target: &Target) -> Vec<String> {
    let mut names = Vec::new();
    for defined in served {
        let variables = defined.variables.iter();
        let unstored =
            variables.filter(|it| it.stored.is_none() || target.audience != Audience::Me);
        names.extend(unstored.map(|variable| variable.name.clone()));
        if let Connection::Stdio(process) = &defined.written.connection {
            names.extend(process.pass_env.iter().cloned());
        }
    }
    names.retain(|name| !ALWAYS_SET.contains(&name.as_str()));
    names.sort();
    names.dedup();
    names
}

/// Another process will resolve this server later, and perhaps without this shell's variables.
fn check_for_launch(defined: &Defined, target: &Target) -> Result<Vec<Caveat>, Fault> {
    let relies_on_shell =
        target.refers_by_itself(defined) || !target.view.config.reads_environment();
    match &defined.expanded {
        Err(config::Error::Unresolved(_)) if relies_on_shell => {}
        Err(error) => return Err(error.clone().into()),
        Ok(_) => {}
    }
    let is_only_in_shell = |variable: &&Variable| {
        matches!(variable.value, Some((_, Origin::Environment)))
            && variable.stored.is_none()
            && !variable.has_command
            && !ALWAYS_SET.contains(&variable.name.as_str())
            && !(relies_on_shell && target.shape.passes_variables())
    };
    let variables = defined.variables.iter().filter(is_only_in_shell);
    Ok(variables.map(|it| Caveat::OnlyInShell(it.name.clone())).collect())
}
