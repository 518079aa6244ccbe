//! `[servers.NAME]` as written, and how an agent's overrides apply to it.

use std::time::Duration;

use crate::source::Node;
use crate::{Auth, Aws, Connection, Error, OAuth, Process, Remote, Server, Transport};

pub struct Definition {
    base: Fields,
    overrides: Vec<(String, Fields)>,
}

#[derive(Default)]
struct Fields {
    kind: Option<Kind>,
    command: Option<String>,
    args: Option<Vec<String>>,
    env: Option<Vec<(String, String)>>,
    cwd: Option<String>,
    url: Option<String>,
    headers: Option<Vec<(String, String)>>,
    auth: Option<Auth>,
    builtin: Option<String>,
    tools: Option<Vec<String>>,
    enabled: Option<bool>,
    share: Option<bool>,
    idle_timeout: Option<Duration>,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Stdio,
    Remote(Transport),
    Builtin,
}

const KINDS: &[(&str, Kind)] = &[
    ("stdio", Kind::Stdio),
    ("http", Kind::Remote(Transport::Http)),
    ("sse", Kind::Remote(Transport::Sse)),
    ("builtin", Kind::Builtin),
    ("local", Kind::Stdio),
    ("streamable-http", Kind::Remote(Transport::Http)),
];
#[rustfmt::skip]
const KEYS: &[&str] = &[
    "type", "command", "args", "env", "cwd", "url", "headers", "auth", "builtin", "tools",
    "enabled", "share", "idle_timeout", "overrides",
];

impl Definition {
    pub fn read(table: &Node) -> Result<Definition, Error> {
        if table.key.is_empty() || table.key.contains(char::is_control) {
            return Err(table.error("a server's name must be printable and not empty"));
        }
        let mut definition = Definition { base: Fields::default(), overrides: Vec::new() };
        for node in table.children()? {
            if node.key != "overrides" {
                definition.base.set(&node, KEYS)?;
                continue;
            }
            for agent in node.children()? {
                let mut fields = Fields::default();
                agent.children()?.try_for_each(|key| fields.set(&key, &KEYS[..KEYS.len() - 1]))?;
                definition.overrides.push((agent.key.into(), fields));
            }
        }
        Ok(definition)
    }

    pub fn agents(&self) -> impl Iterator<Item = &str> {
        self.overrides.iter().map(|(agent, _)| agent.as_str())
    }

    pub fn is_enabled(&self, agent: Option<&str>) -> bool {
        self.pick(agent, |it| &it.enabled).unwrap_or(true)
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
                cwd: self.pick(agent, |it| &it.cwd).filter(|cwd| !cwd.is_empty()),
            }),
            Kind::Remote(transport) => Connection::Remote(Remote {
                transport,
                url: self.pick(agent, |it| &it.url).ok_or("an http or sse server needs `url`")?,
                headers: self.pick(agent, |it| &it.headers).unwrap_or_default(),
                auth: self.pick(agent, |it| &it.auth),
            }),
            Kind::Builtin => Connection::Builtin(
                self.pick(agent, |it| &it.builtin).unwrap_or_else(|| name.into()),
            ),
        };
        Ok(Server {
            listed_tools: self.pick(agent, |it| &it.tools),
            share: self.pick(agent, |it| &it.share).unwrap_or(true),
            idle_timeout: self.pick(agent, |it| &it.idle_timeout),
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
                Kind::Remote(Transport::Http)
            }
            _ => inherited,
        }
    }

    fn set(&mut self, node: &Node, known: &[&str]) -> Result<(), Error> {
        match node.key {
            "type" => self.kind = Some(node.choice(KINDS)?),
            "command" => self.command = Some(node.string()?),
            "args" => self.args = Some(node.words()?),
            "env" => self.env = Some(node.pairs()?),
            "cwd" => self.cwd = Some(node.string()?),
            "url" => self.url = Some(node.string()?),
            "headers" => self.headers = Some(node.pairs()?),
            "auth" => self.auth = Some(read_auth(node)?),
            "builtin" => self.builtin = Some(node.string()?),
            "tools" => self.tools = Some(node.words()?),
            "enabled" => self.enabled = Some(node.flag()?),
            "disabled" => self.enabled = Some(!node.flag()?),
            "share" => self.share = Some(node.flag()?),
            "idle_timeout" => {
                let seconds: u32 = node.number("whole seconds")?;
                self.idle_timeout = Some(Duration::from_secs(seconds.into()));
            }
            _ => return Err(node.unknown_key(known)),
        }
        Ok(())
    }
}

fn read_auth(table: &Node) -> Result<Auth, Error> {
    let methods: Vec<Node> = table.children()?.collect();
    match &methods[..] {
        [method] if method.key == "aws" => read_aws(method).map(Auth::Aws),
        [method] if method.key == "oauth" => read_oauth(method).map(Auth::OAuth),
        [method] => Err(method.unknown_key(&["aws", "oauth"])),
        _ => Err(table.error("needs exactly one of `aws` and `oauth`")),
    }
}

fn read_aws(table: &Node) -> Result<Aws, Error> {
    let mut aws = Aws::default();
    for node in table.children()? {
        match node.key {
            "service" => aws.service = node.string()?,
            "region" => aws.region = Some(node.string()?),
            "profile" => aws.profile = Some(node.string()?),
            _ => return Err(node.unknown_key(&["service", "region", "profile"])),
        }
    }
    if aws.service.is_empty() { Err(table.error("needs `service`")) } else { Ok(aws) }
}

fn read_oauth(table: &Node) -> Result<OAuth, Error> {
    const KEYS: &[&str] =
        &["client_id", "client_secret", "client_metadata_url", "scopes", "callback_port"];
    let mut oauth = OAuth::default();
    for node in table.children()? {
        match node.key {
            "client_id" => oauth.client_id = Some(node.word()?),
            "client_secret" => oauth.client_secret = Some(node.string()?),
            "client_metadata_url" => oauth.client_metadata_url = Some(node.string()?),
            "scopes" => oauth.scopes = node.words()?,
            "callback_port" => oauth.callback_port = Some(node.number("a port number")?),
            _ => return Err(node.unknown_key(KEYS)),
        }
    }
    Ok(oauth)
}
