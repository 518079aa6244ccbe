//! What a command line is aimed at: one server, or the hub.

use std::sync::Arc;

use cli::{Args, Failure};
use config::{Config, Connection};
use gateway::{Address, Resolved, Settings, Variables};
use hub::Options;

/// Whether a flag asks for the hub. `operands` is how many the command takes besides a server.
pub fn is_hub(args: &Args, operands: usize) -> cli::Result<bool> {
    let is_hub = args.has("all") || args.has("profile");
    let misplaced = if is_hub { ["header", "gateway"] } else { ["expose", "except"] };
    let complaint = match misplaced.into_iter().find(|flag| args.has(flag)) {
        Some(flag) if is_hub => format!("--{flag} goes with one server, not with the hub"),
        Some(flag) => format!("--{flag} goes with --all or --profile"),
        None if is_hub && args.raw_operands.len() > operands => {
            "give a server, or else --all or --profile".to_owned()
        }
        None if !is_hub && args.raw_operands.is_empty() => {
            format!("'{}' needs NAME|URL, or --all", args.command)
        }
        None => return Ok(is_hub),
    };
    Err(Failure::Usage(complaint))
}

/// Of the server that the first operand names.
pub fn address(args: &Args) -> cli::Result<Address> {
    Ok(Address {
        server: args.operands()?.into_iter().next().unwrap_or_default(),
        config: args.path("config"),
        agent: args.value("agent")?,
        headers: args.values("header")?,
        gateway: args.value("gateway")?,
    })
}

/// The server that the first operand names.
pub fn server(args: &Args) -> cli::Result<Resolved> {
    let found = address(args)?.find()?;
    if let Some(config) = found.config() {
        note_distrust(config);
    }
    Ok(found)
}

pub fn hub(args: &Args) -> cli::Result<(Config, Options, Settings)> {
    let config = gateway::config_here(args.path("config").as_deref())?;
    let options = Options {
        profile: args.value("profile")?,
        agent: args.value("agent")?,
        except: args.values("except")?,
        expose: args.value("expose")?,
        folder: std::env::current_dir().ok(),
        ..Options::default()
    };
    let agent = options.agent.as_deref();
    let servers: Vec<_> =
        config.server_names().flat_map(|it| config.unexpanded(it, agent)).collect();
    Ok((config, options, settings(args, &servers)))
}

/// The config here, and the operands, each of which must name a server in it.
pub fn named_servers(args: &Args) -> cli::Result<(Arc<Config>, Vec<String>)> {
    let config = gateway::config_here(args.path("config").as_deref())?;
    note_distrust(&config);
    let names = args.operands()?;
    if let Some(unknown) = names.iter().find(|name| !config.has_server(name)) {
        return Err(config.unknown_server(unknown).into());
    }
    Ok((Arc::new(config), names))
}

pub fn note_distrust(config: &Config) {
    if let Some(line) = config.untrusted() {
        mcp::log::line("wmcp", line);
    }
}

/// We start in whatever project the agent has open, so `.env` is read only where it can matter.
pub fn settings<'a>(
    args: &Args,
    servers: impl IntoIterator<Item = &'a config::Server>,
) -> Settings {
    let is_builtin = |server: &config::Server| matches!(server.connection, Connection::Builtin(_));
    let variables =
        if servers.into_iter().any(is_builtin) { Variables::load() } else { Variables::default() };
    variables.settings(args.path("personas-dir"))
}
