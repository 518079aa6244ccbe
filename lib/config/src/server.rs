//! One server, as a plain value.

use std::time::Duration;

use crate::secret;

/// Its `Debug` form shows secrets: keep it out of logs.
#[derive(Debug, Clone, PartialEq)]
pub struct Server {
    pub name: String,
    pub connection: Connection,
    /// The `tools` list as written. [`Server::tool_filter`] says what it means.
    pub listed_tools: Option<Vec<String>>,
    /// Whether a gateway's clients share one process.
    pub share: bool,
    pub idle_timeout: Option<Duration>,
    /// The secret values among the fields above, longest first, for masking.
    pub secrets: Vec<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Connection {
    Stdio(Process),
    Remote(Remote),
    /// `example` or `personas`.
    Builtin(String),
}

#[derive(Debug, Clone, PartialEq, Default)]
pub struct Process {
    pub command: String,
    pub args: Vec<String>,
    pub env: Vec<(String, String)>,
    pub cwd: Option<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Remote {
    pub transport: Transport,
    pub url: String,
    pub headers: Vec<(String, String)>,
    pub auth: Option<Auth>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Transport {
    Http,
    Sse,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Auth {
    Aws(Aws),
    OAuth(OAuth),
}

#[derive(Debug, Clone, PartialEq, Default)]
pub struct Aws {
    pub service: String,
    pub region: Option<String>,
    pub profile: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Default)]
pub struct OAuth {
    pub client_id: Option<String>,
    pub client_secret: Option<String>,
    pub client_metadata_url: Option<String>,
    pub scopes: Vec<String>,
    pub callback_port: Option<u16>,
}

/// Where in a server a value stands.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Field {
    Command,
    Arg,
    Env,
    Cwd,
    Url,
    Header,
    Auth,
    Tool,
}

impl Field {
    /// The config key that holds it.
    pub fn key(self) -> &'static str {
        ["command", "args", "env", "cwd", "url", "headers", "auth", "tools"][self as usize]
    }

    /// Why no program or request could carry this value.
    pub fn flaw(self, label: &str, value: &str) -> Option<&'static str> {
        let is_token =
            |byte: u8| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte);
        let has_scheme = |scheme: &&str| {
            value.get(..scheme.len()).is_some_and(|start| start.eq_ignore_ascii_case(scheme))
        };
        match self {
            _ if value.contains('\0') => Some("holds a NUL character"),
            Field::Command if value.trim().is_empty() => Some("is empty"),
            Field::Env if label.is_empty() || label.contains(['=', '\0']) => {
                Some("has an invalid variable name")
            }
            Field::Header if label.is_empty() || !label.bytes().all(is_token) => {
                Some("has an invalid header name")
            }
            Field::Header | Field::Url if value.contains(['\r', '\n']) => {
                Some("holds a line break")
            }
            Field::Url if !["http://", "https://"].iter().any(has_scheme) => {
                Some("must start with http:// or https://")
            }
            _ => None,
        }
    }
}

impl Connection {
    /// The value of `type`.
    pub fn kind(&self) -> &'static str {
        match self {
            Connection::Stdio(_) => "stdio",
            Connection::Remote(Remote { transport: Transport::Http, .. }) => "http",
            Connection::Remote(Remote { transport: Transport::Sse, .. }) => "sse",
            Connection::Builtin(_) => "builtin",
        }
    }
}

impl Server {
    pub fn new(name: &str, connection: Connection) -> Server {
        Server {
            name: name.into(),
            connection,
            listed_tools: None,
            share: true,
            idle_timeout: None,
            secrets: Vec::new(),
        }
    }

    /// The only tools allowed, or `None` for all of them.
    pub fn tool_filter(&self) -> Option<&[String]> {
        self.listed_tools.as_deref().filter(|tools| !tools.iter().any(|tool| tool == "*"))
    }

    /// Visits every value that may hold variables, with its label: the name of an env variable
    /// or header, or the flag before an argument.
    pub fn each_value(&mut self, mut visit: impl FnMut(Field, &str, &mut String)) {
        match &mut self.connection {
            Connection::Stdio(Process { command, args, env, cwd }) => {
                visit(Field::Command, "", command);
                let mut flag = String::new();
                for arg in args {
                    let next = secret::flag_label(arg).to_owned();
                    visit(Field::Arg, &std::mem::replace(&mut flag, next), arg);
                }
                env.iter_mut().for_each(|(name, value)| visit(Field::Env, name, value));
                cwd.iter_mut().for_each(|cwd| visit(Field::Cwd, "", cwd));
            }
            Connection::Remote(Remote { url, headers, auth, .. }) => {
                visit(Field::Url, "", url);
                headers.iter_mut().for_each(|(name, value)| visit(Field::Header, name, value));
                let mut each = |label, values: &mut [String]| {
                    values.iter_mut().for_each(|value| visit(Field::Auth, label, value));
                };
                match auth {
                    Some(Auth::Aws(aws)) => {
                        each("aws.service", std::slice::from_mut(&mut aws.service));
                        each("aws.region", aws.region.as_mut_slice());
                        each("aws.profile", aws.profile.as_mut_slice());
                    }
                    Some(Auth::OAuth(oauth)) => {
                        each("oauth.client_id", oauth.client_id.as_mut_slice());
                        each("oauth.client_secret", oauth.client_secret.as_mut_slice());
                        each("oauth.client_metadata_url", oauth.client_metadata_url.as_mut_slice());
                        each("oauth.scopes", &mut oauth.scopes);
                    }
                    None => {}
                }
            }
            Connection::Builtin(_) => {}
        }
        self.listed_tools.iter_mut().flatten().for_each(|tool| visit(Field::Tool, "", tool));
    }
}
