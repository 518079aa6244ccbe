//! One server, as a plain value.

use std::time::Duration;

use crate::text::pattern;
use crate::variable_command::VariableCommand;
use crate::{Auth, Error, Sandbox, Secrets, Via, secret, template};

/// Its `Debug` form shows secrets: keep it out of logs.
#[derive(Debug, Clone, PartialEq)]
pub struct Server {
    pub name: String,
    pub connection: Connection,
    /// The `tools` list as written. [`Server::tool_filter`] says what it means.
    pub listed_tools: Option<Vec<String>>,
    /// Tools that are hidden even where `tools` allows them.
    pub deny_tools: Vec<String>,
    /// Tools that the user vouches change nothing.
    pub read_only: Vec<String>,
    pub startup_timeout: Option<Duration>,
    /// For one call.
    pub timeout: Option<Duration>,
    /// Whether a gateway's clients share one process.
    pub share: bool,
    pub idle_timeout: Option<Duration>,
    /// Whether it may wait for its first call to start.
    pub lazy: bool,
    pub via: Option<Via>,
    /// The key `secrets`.
    pub secrets_mode: Option<Secrets>,
    /// A dotenv file of its own. Resolving adds its variables to a process's `env`.
    pub env_file: Option<String>,
    /// Whether it is a program for the agents on the Windows side of WSL.
    pub windows: bool,
    /// Whether its package may be locked.
    pub lock: bool,
    pub install_scripts: bool,
    /// Only a local program has one. Resolving expands `~` and variables in its paths.
    pub sandbox: Option<Sandbox>,
    /// Variables that have no value until [`Server::with_commands_run`].
    pub commands: Vec<VariableCommand>,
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
    /// Variables that it must inherit, if they are set.
    pub pass_env: Vec<String>,
    pub cwd: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Default)]
pub struct Remote {
    pub transport: Transport,
    /// `type = "auto"`: nobody knows the transport, so only a client that tries both will do.
    pub tries_both: bool,
    pub url: String,
    pub headers: Vec<(String, String)>,
    /// Once resolved, each header's name with a variable that its value came from.
    pub header_variables: Vec<(String, String)>,
    /// Prints more headers, as a JSON object. Empty for none.
    pub headers_command: Vec<String>,
    pub auth: Option<Auth>,
    /// Whether it is this machine's `wmcp-http`, as `--gateway` names it.
    pub is_gateway: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Default)]
pub enum Transport {
    #[default]
    Http,
    Sse,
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
    HeadersCommand,
    EnvFile,
    /// A granted path.
    Sandbox,
}

impl Field {
    /// The config key that holds it.
    pub fn key(self) -> &'static str {
        match self {
            Field::Command => "command",
            Field::Arg => "args",
            Field::Env => "env",
            Field::Cwd => "cwd",
            Field::Url => "url",
            Field::Header => "headers",
            Field::Auth => "auth",
            Field::Tool => "tools",
            Field::HeadersCommand => "headers_command",
            Field::EnvFile => "env_file",
            Field::Sandbox => "sandbox",
        }
    }

    /// Whether a leading `~` is the home folder.
    pub fn is_path(self) -> bool {
        matches!(self, Field::Command | Field::Cwd | Field::EnvFile | Field::Sandbox)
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
            Field::Sandbox if value.is_empty() => Some("has an empty path"),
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

impl Remote {
    /// Fills `header_variables`, while the headers are still templates.
    pub fn note_header_variables(&mut self) {
        for (header, value) in &self.headers {
            let names = template::variables(value).map(|name| (header.clone(), name.to_owned()));
            self.header_variables.extend(names);
        }
    }
}

impl Connection {
    /// The value of `type`.
    pub fn kind(&self) -> &'static str {
        match self {
            Connection::Stdio(_) => "stdio",
            Connection::Remote(Remote { tries_both: true, .. }) => "auto",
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
            deny_tools: Vec::new(),
            read_only: Vec::new(),
            startup_timeout: None,
            timeout: None,
            share: false,
            idle_timeout: None,
            lazy: true,
            via: None,
            secrets_mode: None,
            env_file: None,
            windows: false,
            lock: true,
            install_scripts: false,
            sandbox: None,
            commands: Vec::new(),
            secrets: Vec::new(),
        }
    }

    /// The only tools allowed, or `None` for all of them.
    pub fn tool_filter(&self) -> Option<&[String]> {
        self.listed_tools.as_deref().filter(|tools| !tools.iter().any(|tool| tool == "*"))
    }

    pub fn filters_tools(&self) -> bool {
        self.tool_filter().is_some() || !self.deny_tools.is_empty()
    }

    /// Whether a list has a pattern. Agents' own filters take none, or not as we do.
    pub fn filters_by_pattern(&self) -> bool {
        let mut items = self.tool_filter().into_iter().flatten().chain(&self.deny_tools);
        items.any(|item| pattern::is_pattern(item))
    }

    pub fn allows_tool(&self, name: &str) -> bool {
        let is_listed = |tools: &[String]| tools.iter().any(|it| pattern::matches(it, name));
        self.tool_filter().is_none_or(is_listed) && !self.denies_tool(name)
    }

    /// An item may come from an agent's rule, which has `_` where the tool has another mark.
    pub fn denies_tool(&self, name: &str) -> bool {
        let spelled =
            |kept: &str| name.replace(|c: char| !c.is_alphanumeric() && !kept.contains(c), "_");
        let is_denied = |name: &str| self.deny_tools.iter().any(|it| pattern::matches(it, name));
        !self.deny_tools.is_empty()
            && (is_denied(name) || is_denied(&spelled("*-")) || is_denied(&spelled("*")))
    }

    /// The variables that its templates refer to, each once.
    pub fn variable_names(&self) -> Vec<String> {
        let mut names = Vec::new();
        self.clone().each_value(|_, _, value| {
            names.extend(template::variables(value).map(str::to_owned));
        });
        names.sort();
        names.dedup();
        names
    }

    /// Whether its templates plainly mean a project's folder, by name or by a relative path.
    pub fn needs_project(&self) -> bool {
        let is_relative = |word: &String| {
            [".", ".."].contains(&word.as_str())
                || word.starts_with("./")
                || word.starts_with("../")
        };
        let has_relative_path = match &self.connection {
            Connection::Stdio(Process { cwd: Some(cwd), .. }) => is_relative(cwd),
            Connection::Stdio(Process { command, args, .. }) => {
                is_relative(command) || args.iter().any(is_relative)
            }
            _ => false,
        };
        has_relative_path || self.variable_names().iter().any(|name| name == template::FOLDER)
    }

    /// Runs the commands of its variables, and puts their output in place.
    pub fn with_commands_run(&self) -> Result<Server, Error> {
        let mut server = self.clone();
        let mut values = Vec::new();
        for command in std::mem::take(&mut server.commands) {
            values.push((command.placeholder(), command.value_for(&self.name)?));
        }
        let mut flaws = Vec::new();
        server.each_value(|field, label, text| {
            if values.iter().any(|(placeholder, _)| text.contains(placeholder)) {
                for (placeholder, value) in &values {
                    *text = text.replace(placeholder, value);
                }
                flaws.extend(
                    field.flaw(label, text).map(|flaw| format!("`{}` {flaw}", field.key())),
                );
            }
        });
        if let Some(flaw) = flaws.first() {
            return Err(format!("{}: with a command's output in it, {flaw}", server.name).into());
        }
        server.add_secrets(values.into_iter().map(|(_, value)| value));
        Ok(server)
    }

    pub fn add_secrets(&mut self, secrets: impl IntoIterator<Item = String>) {
        self.secrets.extend(secrets);
        self.secrets.sort_by(|a, b| b.len().cmp(&a.len()).then_with(|| a.cmp(b)));
        self.secrets.dedup();
    }

    /// Visits every value that may hold variables, with its label: the name of an env variable
    /// or header, or the flag before an argument.
    pub fn each_value(&mut self, mut visit: impl FnMut(Field, &str, &mut String)) {
        match &mut self.connection {
            Connection::Stdio(Process { command, args, env, cwd, .. }) => {
                visit(Field::Command, "", command);
                each_word(args, |flag, arg| visit(Field::Arg, flag, arg));
                env.iter_mut().for_each(|(name, value)| visit(Field::Env, name, value));
                cwd.iter_mut().for_each(|cwd| visit(Field::Cwd, "", cwd));
            }
            Connection::Remote(Remote { url, headers, headers_command, auth, .. }) => {
                visit(Field::Url, "", url);
                headers.iter_mut().for_each(|(name, value)| visit(Field::Header, name, value));
                each_word(headers_command, |flag, word| visit(Field::HeadersCommand, flag, word));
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
                        each("oauth.redirect_uri", oauth.redirect_uri.as_mut_slice());
                        each("oauth.issuer", oauth.issuer.as_mut_slice());
                        for (_, value) in &mut oauth.params {
                            each("oauth.params", value.as_mut_slice());
                        }
                    }
                    None => {}
                }
            }
            Connection::Builtin(_) => {}
        }
        for tool in self.listed_tools.iter_mut().flatten().chain(&mut self.deny_tools) {
            visit(Field::Tool, "", tool);
        }
        if let Some(file) = &mut self.env_file {
            visit(Field::EnvFile, "", file);
        }
        if let Some(Sandbox { read, write, .. }) = &mut self.sandbox {
            read.iter_mut().chain(write).for_each(|path| visit(Field::Sandbox, "", path));
        }
    }
}

/// Visits each word of a command line, with the flag before it.
fn each_word(words: &mut [String], mut visit: impl FnMut(&str, &mut String)) {
    let mut flag = String::new();
    for word in words {
        let next = secret::flag_label(word).to_owned();
        visit(&std::mem::replace(&mut flag, next), word);
    }
}
