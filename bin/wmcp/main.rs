//! `wmcp`: any server on stdio.

mod login;
mod serve;

use std::process::ExitCode;

use cli::{Args, COMPLETIONS, Command, Flag, Program};
use servers::{Address, Found, Settings, Variables};

const CONFIG: Flag =
    Flag::value("config", "PATH", "The config file, instead of ~/.config/twmcp/config.toml");
const AGENT: Flag = Flag::value("agent", "AGENT", "Apply this agent's overrides");
const HEADER: Flag =
    Flag::value("header", "'NAME: VALUE'", "Send this to a URL; ${VAR} is expanded").short('H');
const GATEWAY: Flag = Flag::value("gateway", "URL", "Reach NAME through the wmcp-http at this URL");
const SCOPE: Flag = Flag::value("scope", "SCOPE", "Ask for this scope as well");
const PERSONAS_DIR: Flag =
    Flag::value("personas-dir", "DIR", "The prompt pack of `personas` [PERSONAS_DIR]");

const WMCP: Program = Program {
    name: "wmcp",
    version: concat!("wmcp ", env!("CARGO_PKG_VERSION")),
    about: "Serves any MCP server on stdio.",
    commands: &[
        Command::new("serve", "Serve a configured server, `example`, `personas` or a URL on stdio")
            .operands("NAME|URL")
            .flags(&[CONFIG, AGENT, HEADER, GATEWAY, PERSONAS_DIR]),
        Command::new("login", "Sign in to a remote server, once for all agents")
            .operands("NAME|URL")
            .flags(&[CONFIG, AGENT, HEADER, SCOPE]),
        Command::new("logout", "Revoke and delete a server's sign-in")
            .operands("NAME|URL")
            .flags(&[CONFIG, AGENT]),
        COMPLETIONS,
    ],
    ..Program::BASE
};

fn main() -> ExitCode {
    WMCP.main(|args| match args.command {
        "login" => login::login(&args),
        "logout" => login::logout(&args),
        _ => serve::run(&args),
    })
}

/// The server that the first operand names.
fn address(args: &Args) -> cli::Result<Address> {
    Ok(Address {
        server: args.operands()?.swap_remove(0),
        config: args.path("config"),
        agent: args.value("agent")?,
        headers: args.values("header")?,
        gateway: args.value("gateway")?,
    })
}

/// We start in whatever project the agent has open, so `.env` is read only where it can matter.
fn settings(args: &Args, found: &Found) -> Settings {
    let is_builtin = matches!(found.definition.connection, config::Connection::Builtin(_));
    let variables = if is_builtin { Variables::load() } else { Variables::default() };
    variables.settings(args.path("personas-dir"))
}
