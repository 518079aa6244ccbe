//! Finds the server that a command line means: a name in the config, a built-in one, or a URL.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use config::template::{self, Piece};
use config::{Config, Connection, Remote, Server};

use crate::definitions::resolved::Resolved;
use crate::history;

#[derive(Clone, Default)]
pub struct Address {
    /// A name or a URL.
    pub server: String,
    pub config: Option<PathBuf>,
    /// Whose overrides apply.
    pub agent: Option<String>,
    /// For a URL, each as `Name: value`, where the value may hold `${VARIABLE}`.
    pub headers: Vec<String>,
    /// Reach the name through the gateway at this URL.
    pub gateway: Option<String>,
}

impl Address {
    pub fn find(&self) -> Result<Resolved, String> {
        let scheme = self.server.split_once("://").map(|(scheme, _)| scheme.to_ascii_lowercase());
        let definition = match (&self.gateway, scheme.as_deref()) {
            (None, Some("http" | "https")) => self.at_url()?,
            _ if !self.headers.is_empty() => {
                return Err(
                    "--header goes with a URL; a named server has `headers` in the config".into()
                );
            }
            (Some(gateway), _) => self.behind(gateway)?,
            (None, _) => return self.by_name(),
        };
        Ok(Resolved::alone(definition, self.agent.as_deref(), self.config_here().ok().as_ref()))
    }

    fn config_here(&self) -> Result<Config, config::Error> {
        config_here(self.config.as_deref()).inspect(history::follow)
    }

    fn by_name(&self) -> Result<Resolved, String> {
        let name = &self.server;
        let builtins = Vec::from_iter(builtins::names());
        let found = self.config_here().map(Arc::new);
        let fault = match &found {
            Ok(config) if config.has_server(name) => {
                return Resolved::in_config(config, name, self.agent.as_deref());
            }
            Ok(config) => {
                format!("{}; built in: {}", config.unknown_server(name), builtins.join(", "))
            }
            Err(error) if self.config.is_some() => return Err(error.to_string()),
            Err(error @ config::Error::NoFile(_)) => {
                format!("unknown server '{name}' (built in: {}), and {error}", builtins.join(", "))
            }
            Err(error) => error.to_string(),
        };
        if !builtins.contains(&name.as_str()) {
            return Err(fault);
        }
        let builtin = Server::new(name, Connection::Builtin(name.clone()));
        Ok(Resolved::alone(builtin, self.agent.as_deref(), found.as_deref().ok()))
    }

    fn at_url(&self) -> Result<Server, String> {
        let mut values = Vec::new();
        let url = expand(&self.server, &mut values)?;
        let mut written = Remote::default();
        for line in &self.headers {
            let (name, value) =
                line.split_once(':').ok_or("a --header has the form 'Name: value'")?;
            written.headers.push((name.trim().to_owned(), value.trim().to_owned()));
        }
        written.note_header_variables();
        for (_, value) in &mut written.headers {
            *value = expand(value, &mut values)?;
        }
        let mut server = remote(&net::redact(&self.server), Remote { url, ..written });
        server.secrets.extend(values);
        Ok(server)
    }

    fn behind(&self, gateway: &str) -> Result<Server, String> {
        if !gateway.contains("://") || !gateway.parse().is_ok_and(|url| net::is_loopback(&url)) {
            let rule = "so its URL must be on localhost, as in http://localhost:8820";
            return Err(format!("--gateway sends this machine's token, {rule}"));
        }
        let root =
            config_here(self.config.as_deref()).ok().and_then(|it| Some(it.project()?.into()));
        let project: Option<PathBuf> = root.or_else(|| std::env::current_dir().ok());
        let url =
            config::gateway::url(gateway, &self.server, self.agent.as_deref(), project.as_deref());
        let token = config::gateway::token().map_err(|cause| cause.to_string())?;
        let headers = vec![("Authorization".to_owned(), format!("Bearer {token}"))];
        let server =
            remote(&self.server, Remote { url, headers, is_gateway: true, ..Remote::default() });
        // The gateway has a catalog of its own, which knows the real definition.
        Ok(Server { lazy: false, ..server })
    }
}

/// The named or the usual config, with the layers of the project that we are in.
pub fn config_here(named: Option<&Path>) -> Result<Config, config::Error> {
    match std::env::current_dir() {
        Ok(folder) => Config::find(named, &folder),
        // Our folder has been deleted, so we are in no project.
        Err(_) => {
            Config::load(&named.map_or_else(config::paths::default_config, |it| Ok(it.into()))?)
        }
    }
}

fn remote(name: &str, remote: Remote) -> Server {
    let secrets = remote.headers.iter().map(|(_, value)| value.clone()).collect();
    Server { secrets, ..Server::new(name, Connection::Remote(remote)) }
}

/// Lets a secret stay off the command line, and adds each variable's value to `secrets`.
fn expand(text: &str, secrets: &mut Vec<String>) -> Result<String, String> {
    let mut expanded = String::new();
    for piece in template::pieces(text) {
        match piece {
            Piece::Text(text) => expanded += text,
            Piece::Variable { name, default } => match std::env::var(name) {
                Ok(value) => {
                    expanded += &value;
                    secrets.push(value);
                }
                Err(_) => expanded += default.ok_or(format!("the variable {name} is not set"))?,
            },
        }
    }
    Ok(expanded)
}
