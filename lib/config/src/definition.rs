//! `[servers.NAME]` as written, and how an agent's overrides apply to it.

use std::time::Duration;

use serde_json::json;

use crate::auth::AUTH;
use crate::keys::{self, FLAG, Form, PAIRS, SECONDS, TEXT, Table, WHOLE_SECONDS, WORDS, table};
use crate::sandbox::SANDBOX;
use crate::settings::Choice;
use crate::source::Node;
use crate::{Auth, Connection, Error, Process, Remote, Sandbox, Secrets, Server};
use crate::{Transport, Via, template};

table! {
    /// A server's keys. A new one is a line here, and a field of [`Server`] that
    /// [`Definition::server`] fills.
    pub struct Fields {
        /// Without it, `command` means stdio and `url` means http.
        kind as "type": Option<Kind> = KIND,
        /// The program. No shell reads it.
        command: Option<String> = TEXT,
        /// Its arguments.
        args: Option<Vec<String>> = WORDS,
        /// The program's working folder.
        cwd: Option<String> = TEXT,
        /// Variables for the program.
        env: Option<Vec<(String, String)>> = PAIRS,
        /// Variables that the program must inherit, if they are set.
        pass_env: Option<Vec<String>> = Form { read: read_names, ..WORDS },
        /// Where a remote server is.
        url: Option<String> = TEXT,
        /// Headers for each request.
        headers: Option<Vec<(String, String)>> = PAIRS,
        /// A command that prints more headers, as a JSON object.
        headers_command: Option<Vec<String>> = WORDS,
        /// How wmcp signs in or signs requests.
        auth: Option<Option<Auth>> = AUTH,
        /// A server inside wmcp.
        builtin: Option<String> = Form { schema: || json!({"enum": ["example", "personas"]}), ..TEXT },
        /// A dotenv file for this server alone.
        env_file: Option<String> = TEXT,
        /// The only tools allowed.
        tools: Option<Vec<String>> = WORDS,
        /// Tools that are never allowed.
        deny_tools: Option<Vec<String>> = WORDS,
        /// Tools that change nothing.
        read_only: Option<Vec<String>> = WORDS,
        /// Seconds that the server may take to start.
        startup_timeout: Option<Duration> = SECONDS,
        /// Seconds that a call may take.
        timeout: Option<Duration> = SECONDS,
        /// Whether it is a program for the Windows side of WSL.
        windows: Option<bool> = FLAG,
        /// With false it is neither compiled nor served.
        enabled: Option<bool> = FLAG,
        /// The opposite of `enabled`.
        disabled: Option<bool> = FLAG,
        /// How agents reach it.
        via: Option<Via> = Via::FORM,
        /// Write variables' values, or references to them.
        secrets: Option<Secrets> = Secrets::FORM,
        /// With false it starts with the agent, and not at the first call.
        lazy: Option<bool> = FLAG,
        /// Whether the gateway's clients share one process.
        share: Option<bool> = FLAG,
        /// Seconds without use until it is stopped.
        idle_timeout: Option<Duration> = WHOLE_SECONDS,
        /// With false its package is never locked, and it runs as it is written.
        lock: Option<bool> = FLAG,
        /// Whether its packages may run scripts or be built when they are installed.
        install_scripts: Option<bool> = FLAG,
        /// Confines the program to the files and hosts named; with true, to none.
        sandbox: Option<Option<Sandbox>> = SANDBOX,
    }
}

table! {
    pub struct Overrides {
        /// Other values for one agent.
        overrides: Vec<(String, Fields)> = Form {
            read: |table| keys::each(table, Fields::read),
            schema: || keys::map(json!({"$ref": "#/definitions/overrides"})),
        },
    }
}

pub type ServerTable = (Fields, Overrides);

/// All that a table may hold which refines an earlier layer's server.
const REFINING_KEYS: &[&str] = &["enabled", "disabled", "deny_tools", "sandbox"];

pub struct Definition {
    base: Fields,
    overrides: Vec<(String, Fields)>,
    /// Its first key that is not among [`REFINING_KEYS`].
    pub other_key: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Stdio,
    /// `None` is either transport.
    Remote(Option<Transport>),
    Builtin,
}

const KINDS: &[(&str, Kind)] = &[
    ("stdio", Kind::Stdio),
    ("http", Kind::Remote(Some(Transport::Http))),
    ("sse", Kind::Remote(Some(Transport::Sse))),
    ("builtin", Kind::Builtin),
    ("auto", Kind::Remote(None)),
    ("local", Kind::Stdio),
    ("streamable-http", Kind::Remote(Some(Transport::Http))),
];
const KIND: Form<Kind> = Form {
    read: |it| it.choice(KINDS),
    schema: || json!({"enum": Vec::from_iter(KINDS.iter().map(|(word, _)| word))}),
};

impl Definition {
    pub fn read(table: &Node) -> Result<Definition, Error> {
        if table.key.is_empty() || table.key.contains(char::is_control) {
            return Err(table.error("a server's name must be printable and not empty"));
        }
        let (base, Overrides { overrides }) = ServerTable::read(table)?;
        let other_key = table.children()?.find(|node| !REFINING_KEYS.contains(&node.key));
        Ok(Definition { base, overrides, other_key: other_key.map(|node| node.key.into()) })
    }

    /// Whether it says how to reach a server, and so replaces an earlier layer's.
    pub fn is_whole(&self) -> bool {
        let overrides = self.overrides.iter().map(|(_, fields)| fields);
        overrides.chain([&self.base]).any(|it| {
            it.command.is_some()
                || it.url.is_some()
                || it.builtin.is_some()
                || it.kind == Some(Kind::Builtin)
        })
    }

    /// Applies this table, which is not whole, to an earlier layer's server.
    pub fn refine(&self, server: &mut Server, may_replace_sandbox: bool) {
        for tool in self.base.deny_tools.iter().flatten() {
            if !server.deny_tools.contains(tool) {
                server.deny_tools.push(tool.clone());
            }
        }
        if let Some(sandbox) = &self.base.sandbox
            && (may_replace_sandbox || server.sandbox.is_none())
        {
            server.sandbox.clone_from(sandbox);
        }
    }

    pub fn agents(&self) -> impl Iterator<Item = &str> {
        self.overrides.iter().map(|(agent, _)| agent.as_str())
    }

    pub fn enabled(&self, agent: Option<&str>) -> Option<bool> {
        self.overridden(agent).or(self.base.enabled())
    }

    /// What the agent's overrides say of `enabled`.
    pub fn overridden(&self, agent: Option<&str>) -> Option<bool> {
        self.overrides_for(agent)?.enabled()
    }

    /// The server as `agent` sees it, or what it lacks.
    pub fn server(&self, name: &str, agent: Option<&str>) -> Result<Server, &'static str> {
        let connection = match self.kind(agent) {
            Kind::Stdio => Connection::Stdio(Process {
                command: self
                    .pick(agent, |it| &it.command)
                    .ok_or("a stdio server needs `command`")?,
                args: self.pick(agent, |it| &it.args).unwrap_or_default(),
                env: self.pick(agent, |it| &it.env).unwrap_or_default(),
                pass_env: self.pick(agent, |it| &it.pass_env).unwrap_or_default(),
                cwd: self.pick(agent, |it| &it.cwd).filter(|cwd| !cwd.is_empty()),
            }),
            Kind::Remote(transport) => Connection::Remote(Remote {
                transport: transport.unwrap_or_default(),
                tries_both: transport.is_none(),
                url: self.pick(agent, |it| &it.url).ok_or("an http or sse server needs `url`")?,
                headers: self.pick(agent, |it| &it.headers).unwrap_or_default(),
                header_variables: Vec::new(),
                headers_command: self.pick(agent, |it| &it.headers_command).unwrap_or_default(),
                auth: self.pick(agent, |it| &it.auth).flatten(),
                is_gateway: false,
            }),
            Kind::Builtin => Connection::Builtin(
                self.pick(agent, |it| &it.builtin).unwrap_or_else(|| name.into()),
            ),
        };
        // An override takes a limit or a file away with 0 or "".
        let limit = |field| self.pick(agent, field).filter(|limit: &Duration| !limit.is_zero());
        Ok(Server {
            listed_tools: self.pick(agent, |it| &it.tools),
            deny_tools: self.pick(agent, |it| &it.deny_tools).unwrap_or_default(),
            read_only: self.pick(agent, |it| &it.read_only).unwrap_or_default(),
            startup_timeout: limit(|it| &it.startup_timeout),
            timeout: limit(|it| &it.timeout),
            env_file: self.pick(agent, |it| &it.env_file).filter(|file| !file.is_empty()),
            via: self.pick(agent, |it| &it.via),
            secrets_mode: self.pick(agent, |it| &it.secrets),
            windows: matches!(connection, Connection::Stdio(_))
                && self.pick(agent, |it| &it.windows).unwrap_or(false),
            lazy: self.pick(agent, |it| &it.lazy).unwrap_or(true),
            share: self.pick(agent, |it| &it.share).unwrap_or(false),
            idle_timeout: self.pick(agent, |it| &it.idle_timeout),
            lock: self.pick(agent, |it| &it.lock).unwrap_or(true),
            install_scripts: self.pick(agent, |it| &it.install_scripts).unwrap_or(false),
            sandbox: self.pick(agent, |it| &it.sandbox).flatten(),
            ..Server::new(name, connection)
        })
    }

    /// Keys that belong to a type which the server has for no agent.
    pub fn unused_keys(&self) -> Vec<&'static str> {
        let kinds = || self.agents().map(Some).chain([None]).map(|agent| self.kind(agent));
        let local = kinds().any(|kind| kind == Kind::Stdio);
        let remote = kinds().any(|kind| matches!(kind, Kind::Remote(_)));
        let Fields { command, args, env, cwd, url, headers, auth, .. } = &self.base;
        let keys = [
            ("command", command.is_some() && !local),
            ("args", args.is_some() && !local),
            ("env", env.is_some() && !local),
            ("cwd", cwd.is_some() && !local),
            ("url", url.is_some() && !remote),
            ("headers", headers.is_some() && !remote),
            ("auth", auth.is_some() && !remote),
            ("pass_env", self.base.pass_env.is_some() && !local),
            ("lock", self.base.lock.is_some() && !local),
            ("install_scripts", self.base.install_scripts.is_some() && !local),
            ("headers_command", self.base.headers_command.is_some() && !remote),
        ];
        keys.into_iter().filter_map(|(key, unused)| unused.then_some(key)).collect()
    }

    /// An override replaces a whole field.
    fn pick<T: Clone>(&self, agent: Option<&str>, field: fn(&Fields) -> &Option<T>) -> Option<T> {
        let overridden = self.overrides_for(agent).and_then(|fields| field(fields).as_ref());
        overridden.or(field(&self.base).as_ref()).cloned()
    }

    fn overrides_for(&self, agent: Option<&str>) -> Option<&Fields> {
        let found = self.overrides.iter().find(|(name, _)| Some(name.as_str()) == agent);
        found.map(|(_, fields)| fields)
    }

    fn kind(&self, agent: Option<&str>) -> Kind {
        let base = self.base.kind_over(Kind::Stdio);
        self.overrides_for(agent).map_or(base, |fields| fields.kind_over(base))
    }
}

impl Fields {
    /// Without `type`, the keys that are present tell.
    fn kind_over(&self, inherited: Kind) -> Kind {
        match self {
            Fields { kind: Some(kind), .. } => *kind,
            Fields { command: Some(_), .. } => Kind::Stdio,
            Fields { builtin: Some(_), .. } => Kind::Builtin,
            Fields { url: Some(_), .. } if !matches!(inherited, Kind::Remote(_)) => {
                Kind::Remote(Some(Transport::Http))
            }
            _ => inherited,
        }
    }

    fn enabled(&self) -> Option<bool> {
        // Where the two disagree, the server is off.
        [self.enabled, self.disabled.map(|disabled| !disabled)].into_iter().flatten().min()
    }
}

fn read_names(node: &Node) -> Result<Vec<String>, Error> {
    let names = node.words()?;
    if names.iter().any(|name| template::leading_name(name) != Some(name)) {
        return Err(node.error("takes only names of variables; values go in `env`"));
    }
    Ok(names)
}
