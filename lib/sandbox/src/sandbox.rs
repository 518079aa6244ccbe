//! One server's sandbox: puts it together, and starts it.

use std::ffi::OsString;
use std::io::{self, BufReader, ErrorKind};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::{Arc, mpsc};
use std::thread;

use config::Connection;
use config::host::{self, Pattern};

use crate::bubblewrap::{self, Bubblewrap};
use crate::file_system::{FileSystem, Request};
use crate::proxy::{self, Proxy, Serving};
use crate::{environment, sys};

pub struct Sandbox {
    bubblewrap: Bubblewrap,
    /// The program and its arguments.
    words: Vec<OsString>,
    /// `None` for the machine's whole network.
    hosts: Option<Vec<Pattern>>,
    node: Option<PathBuf>,
}

pub struct Running {
    /// Bubblewrap, which ends when the server does, and takes the server with it.
    pub process: Child,
    /// The process group of the server itself, for signals that it should get to handle.
    pub group: u32,
}

impl Sandbox {
    /// Makes the server's home, and starts nothing. An error's text can follow the server's name.
    pub fn new(request: &Request) -> Result<Sandbox, String> {
        let (Some(written), Connection::Stdio(process)) =
            (&request.server.sandbox, &request.server.connection)
        else {
            return Err("it has no sandbox".into());
        };
        let seen = FileSystem::of(request)?;
        let mut bubblewrap = Bubblewrap::find(&seen.grants.untrusted)?;
        let program = seen.program.as_ref().ok_or_else(|| {
            let word = request.command.get_program().display();
            format!("command not found: {word}; install it, or give its full path in `command`")
        })?;
        let words = [program.as_os_str()].into_iter().chain(request.command.get_args());
        let words = words.map(OsString::from).collect();
        let hosts = parse_hosts(&written.hosts)?;
        let proxy_port = hosts.as_deref().map(proxy::port);
        let environment =
            environment::of(request.command, &process.pass_env, &seen.home, proxy_port);
        seen.link_into_home().map_err(|cause| cause.to_string())?;

        bubblewrap.add(seen.mounts.options());
        if sys::is_root() {
            // Root needs no capability to change the kernel's settings there.
            bubblewrap.add(["--remount-ro", "/proc"]);
        }
        bubblewrap.add(hosts.as_ref().map(|_| "--unshare-net"));
        bubblewrap.add([Path::new("--chdir"), &seen.working]);
        bubblewrap.set_environment(environment);
        Ok(Sandbox { bubblewrap, words, hosts, node: seen.node })
    }

    /// Whether it is granted any host through the proxy.
    pub fn has_hosts(&self) -> bool {
        self.hosts.as_ref().is_some_and(|hosts| !hosts.is_empty())
    }

    /// Tries the sandbox out. If bubblewrap cannot build it, says why and what to do.
    pub fn obstacle(&self) -> Option<String> {
        self.bubblewrap.obstacle()
    }

    /// Names a Node that ignores the proxy, and so reaches no host through it.
    pub fn old_node(&self) -> Option<String> {
        self.hosts.as_ref()?;
        let node = self.node.as_ref()?;
        let version = self.bubblewrap.output(node.as_ref(), &["--version"]).ok()?;
        let mut numbers = version.strip_prefix('v')?.split('.').map(|it| it.parse::<u32>().ok());
        let (major, minor) = (numbers.next()??, numbers.next()??);
        let uses_proxy = major == 22 && minor >= 21 || (major, minor) >= (24, 5);
        (!uses_proxy).then(|| {
            format!(
                "its Node {major}.{minor} ({}) ignores the sandbox's proxy, so it reaches no host; \
                 use Node 22.21, or 24.5 or later",
                node.display()
            )
        })
    }

    /// Starts the server, with `proxy` as its way out. `prepare` sets the standard streams.
    pub fn spawn(
        &self,
        proxy: &Arc<Proxy>,
        prepare: impl FnOnce(&mut Command),
    ) -> io::Result<Running> {
        let ((status, status_end), (hold_end, hold)) = (io::pipe()?, io::pipe()?);
        let mut command = self.bubblewrap.command()?;
        bubblewrap::pass(&mut command, "--json-status-fd", status_end);
        bubblewrap::pass(&mut command, "--block-fd", hold_end);
        prepare(command.arg("--").args(&self.words));

        let (proxy, hosts) = (proxy.clone(), self.hosts.clone());
        let (report, outcome) = mpsc::channel();
        // The kernel ends bubblewrap with the thread that started it, so this one stays.
        thread::Builder::new().name("sandbox".into()).spawn(move || {
            let mut status = BufReader::new(status);
            match start(command, &mut status, &proxy, hosts) {
                Ok((running, _serving)) => {
                    drop(hold);
                    let _ = report.send(Ok(running));
                    let _ = io::copy(&mut status, &mut io::sink());
                }
                Err(cause) => drop(report.send(Err(cause))),
            }
        })?;
        outcome.recv().map_err(io::Error::other)?
    }
}

/// Starts bubblewrap, and listens inside its network while it holds the server back.
fn start(
    mut command: Command,
    status: &mut impl io::BufRead,
    proxy: &Arc<Proxy>,
    hosts: Option<Vec<Pattern>>,
) -> io::Result<(Running, Option<Serving>)> {
    let mut process = command.spawn()?;
    // It holds the other end of `status`.
    drop(command);
    let Some(group) = bubblewrap::first_process(status) else {
        return Ok((Running { group: process.id(), process }, None));
    };
    match hosts.map(|hosts| proxy.serve(group, hosts)).transpose() {
        Ok(serving) => Ok((Running { process, group }, serving)),
        // Bubblewrap has given up, and says why on stderr.
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok((Running { process, group }, None)),
        Err(cause) => {
            sys::kill(group);
            process.wait()?;
            Err(io::Error::other(format!("cannot listen inside its sandbox: {cause}")))
        }
    }
}

fn parse_hosts(entries: &[String]) -> Result<Option<Vec<Pattern>>, String> {
    if entries.iter().any(|entry| entry == host::ANY) {
        return Ok(None);
    }
    let patterns: Result<_, _> = entries.iter().map(|entry| Pattern::parse(entry)).collect();
    patterns.map(Some).map_err(|flaw| format!("`sandbox.hosts` {flaw}"))
}
