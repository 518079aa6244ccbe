//! The sandbox step of a start, and what is said about it when the server fails.

use std::collections::VecDeque;
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Mutex, OnceLock};

use activity::Source;
use config::host::Host;
use config::text::shell_word;
use mcp::sync::Lock;
use packages::InUse;
use sandbox::{Proxy, Refusal, Request, Running, Sandbox, UserProxy};
use upstream::{Options, Program, Spawned};

use super::start::Start;
use crate::definitions::definition::Definition;

/// A server chooses the hosts that it tries, so only the latest are kept.
const KEPT_REFUSALS: usize = 8;

/// What is known of a server's sandbox since its latest start.
#[derive(Default)]
pub struct SandboxReport(Mutex<Option<Arc<Confined>>>);

/// One start.
struct Confined {
    sandbox: Sandbox,
    proxy: Arc<Proxy>,
    refusals: Arc<Refusals>,
    /// Finding these runs a program, so it waits until somebody asks.
    obstacle: OnceLock<Option<String>>,
    old_node: OnceLock<Option<String>>,
}

/// The report outlives the server, and so must not keep its package in use.
struct Startable {
    confined: Arc<Confined>,
    in_use: Option<InUse>,
}

struct Refusals {
    name: String,
    source: Source,
    secrets: Vec<String>,
    is_quiet: bool,
    latest: Mutex<VecDeque<Refusal>>,
}

/// `command` as a program that runs confined. `package` is the folder of its locked package.
pub fn confine(
    start: &Start,
    command: &Command,
    package: Option<&Path>,
    in_use: Option<InUse>,
    options: &Options,
) -> Result<Arc<dyn Program>, String> {
    let Definition { server, .. } = &*start.definition;
    let config = start.definition.config().ok_or("only a server of the config has a sandbox")?;
    let sandbox = Sandbox::new(&Request { server, config, command, package })
        .map_err(|why| format!("'{}' is refused: {why}", server.name))?;
    let refusals = Arc::new(Refusals {
        name: server.name.clone(),
        source: start.source(options.shared),
        secrets: options.secrets.clone(),
        is_quiet: options.quiet,
        latest: Mutex::default(),
    });
    let heard = refusals.clone();
    let proxy = Arc::new(Proxy { user_proxy, on_refusal: Box::new(move |it| heard.record(it)) });
    let (obstacle, old_node) = Default::default();
    let confined = Arc::new(Confined { sandbox, proxy, refusals, obstacle, old_node });
    start.sandbox.iter().for_each(|report| *report.0.locked() = Some(confined.clone()));
    Ok(Arc::new(Startable { confined, in_use }))
}

fn user_proxy(host: &Host, is_tunnel: bool) -> Result<Option<UserProxy>, String> {
    let proxy = net::proxy_for(&format!("{}://{host}", if is_tunnel { "https" } else { "http" }))?;
    Ok(proxy.map(|it| UserProxy { name: it.host, port: it.port, authorization: it.authorization }))
}

impl Program for Startable {
    fn spawn(&self, prepare: Box<dyn FnOnce(&mut Command) + '_>) -> Result<Spawned, String> {
        let prepare = |command: &mut Command| {
            self.in_use.iter().for_each(|in_use| in_use.pass_to(command));
            prepare(command);
        };
        match self.confined.sandbox.spawn(&self.confined.proxy, prepare) {
            Ok(Running { process, group }) => Ok(Spawned { process, group }),
            Err(cause) => Err(format!("cannot start its sandbox: {cause}")),
        }
    }
}

impl Refusals {
    fn record(&self, refusal: Refusal) {
        let words = self.describe(std::slice::from_ref(&refusal));
        self.source.refused_host(&self.masked(&refusal.host.to_string()), &words);
        let mut latest = self.latest.locked();
        if !latest.contains(&refusal) {
            latest.push_front(refusal);
            latest.truncate(KEPT_REFUSALS);
            drop(latest);
            if !self.is_quiet {
                mcp::log::line(&self.name, words);
            }
        }
    }

    fn describe(&self, refusals: &[Refusal]) -> String {
        let hosts = Vec::from_iter(refusals.iter().map(Refusal::to_string)).join(", ");
        let entries = refusals.iter().filter_map(Refusal::missing_entry);
        let flags = String::from_iter(entries.map(|it| format!(" --host {}", shell_word(&it))));
        let mut words = format!("its sandbox refused {hosts}");
        if !flags.is_empty() {
            let name = shell_word(&self.name);
            words += &format!("; the user can allow that with `twmcp sandbox {name}{flags}`");
        }
        self.masked(&words)
    }

    /// A host's name is in lower case, whatever the server put into it.
    fn masked(&self, text: &str) -> String {
        upstream::masked(text, &Vec::from_iter(self.secrets.iter().map(|it| it.to_lowercase())))
    }
}

impl SandboxReport {
    /// The hosts that were refused, with the command that would allow them.
    fn refusals(&self) -> Option<String> {
        let refusals = self.latest()?.refusals.clone();
        let mut latest = Vec::from_iter(refusals.latest.locked().iter().cloned());
        latest.sort_by_key(Refusal::to_string);
        latest.dedup_by_key(|it| it.to_string());
        (!latest.is_empty()).then(|| refusals.describe(&latest))
    }

    /// What to tell of a server that works.
    pub fn warnings(&self) -> Vec<String> {
        let has_hosts = self.latest().is_some_and(|confined| confined.sandbox.has_hosts());
        self.refusals().into_iter().chain(has_hosts.then(|| self.old_node()).flatten()).collect()
    }

    fn old_node(&self) -> Option<String> {
        let confined = self.latest()?;
        confined.old_node.get_or_init(|| confined.sandbox.old_node()).clone()
    }

    /// The one line that follows a failure. `None` if it has not been started in a sandbox.
    pub fn explanation(&self) -> Option<String> {
        let confined = self.latest()?;
        if let Some(obstacle) = confined.obstacle.get_or_init(|| confined.sandbox.obstacle()) {
            return Some(obstacle.clone());
        }
        let name = shell_word(&confined.refusals.name);
        let refused = self.refusals().unwrap_or_else(|| {
            format!("no host was refused; `twmcp sandbox {name}` shows what it may reach")
        });
        let old_node = self.old_node().map(|words| format!("; {words}")).unwrap_or_default();
        Some(format!("this server is sandboxed, and {refused}{old_node}"))
    }

    /// Adds that line to an error's message.
    pub fn explain(&self, message: &mut String) {
        if let Some(line) = self.explanation() {
            *message += &format!("\n{line}");
        }
    }

    fn latest(&self) -> Option<Arc<Confined>> {
        self.0.locked().clone()
    }
}
