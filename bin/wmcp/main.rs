//! `wmcp`: any server on stdio.

mod call;
mod check;
#[path = "../confirm.rs"]
mod confirm;
mod inspect;
mod locks;
mod log;
mod login;
mod progress;
mod search;
mod serve;
mod status;
#[path = "../sys.rs"]
mod sys;
mod target;
mod terminal;
mod tools;

use std::process::ExitCode;

use cli::{COMPLETIONS, Command, Flag, Program};
use config::Expose;

const CONFIG: Flag =
    Flag::value("config", "PATH", "The config file, instead of ~/.config/twmcp/config.toml");
const AGENT: Flag = Flag::value("agent", "AGENT", "Apply this agent's overrides");
const HEADER: Flag =
    Flag::value("header", "'NAME: VALUE'", "Send this to a URL; ${VAR} is expanded").short('H');
const GATEWAY: Flag = Flag::value("gateway", "URL", "Reach NAME through the wmcp-http at this URL");
const SCOPE: Flag = Flag::value("scope", "SCOPE", "Ask for this scope as well");
const DEVICE_CODE: Flag =
    Flag::switch("device-code", "Show a code to enter in a browser on any machine");
const PERSONAS_DIR: Flag =
    Flag::value("personas-dir", "DIR", "The prompt pack of `personas` [PERSONAS_DIR]");
const VERBOSE: Flag =
    Flag::switch("verbose", "Log every call, and not only those that fail").short('v');
const JSON: Flag = Flag::switch("json", "Print JSON, for scripts");
const TIMEOUT: Flag = Flag::value(
    "timeout",
    "SECONDS",
    "Give up on a server after this long; 30 by default for `check`",
);
const ALL: Flag = Flag::switch("all", "Every server, as one: the hub");
const PROFILE: Flag = Flag::value("profile", "NAME", "The hub, with only this profile's servers");
const EXCEPT: Flag = Flag::value("except", "NAME", "Leave this server out of the hub");
const EXPOSE: Flag =
    Flag::choice("expose", Expose::WORDS, "List every tool of the hub, or four that search them");
const SERVER: Flag = Flag::value("server", "NAME", "Search only this server");
const LIMIT: Flag = Flag::value("limit", "COUNT", "Show this many tools at most; 8 by default");
const FOLLOW: Flag = Flag::switch("follow", "Go on to show what happens next").short('f');
const FAILED: Flag = Flag::switch("failed", "Only failed calls and starts, deaths and refusals");
const OF_AGENT: Flag = Flag::value("agent", "AGENT", "Only what happened for this agent");
const SINCE: Flag = Flag::value("since", "AGE", "Only what is younger than this, such as 2h or 7d");
const LINES: Flag =
    Flag::value("lines", "COUNT", "Only the last events; 100 without --since or --json").short('n');
const LOCKED: Flag = Flag::switch("locked", "Fail instead of writing a lock, for CI");
const LOCK_SCOPE: Flag =
    Flag::choice("scope", &["user", "project"], "`project` writes the team's locks, to commit");
const CHECK: Flag = Flag::switch("check", "Only say what is newer, and exit 1 if anything is");
const UNDO: Flag = Flag::switch("undo", "Go back one version, with no network");
const YES: Flag = Flag::switch("yes", "Do not ask").short('y');
const CHECKING: &[Flag] = &[JSON, TIMEOUT, CONFIG, AGENT, HEADER, GATEWAY, PERSONAS_DIR];
const INSPECTING: &[Flag] = &Flag::join::<9>(&[ALL, PROFILE], CHECKING);

const WMCP: Program = Program {
    name: "wmcp",
    version: concat!("wmcp ", env!("CARGO_PKG_VERSION")),
    about: "Serves any MCP server on stdio, and shows what works.",
    commands: &[
        Command::new("serve", "Serve a server, `example`, `personas`, a URL or the hub on stdio")
            .operands("[NAME|URL]")
            .flags(&[
                ALL,
                PROFILE,
                EXCEPT,
                EXPOSE,
                CONFIG,
                AGENT,
                HEADER,
                GATEWAY,
                PERSONAS_DIR,
                VERBOSE,
            ]),
        Command::new("check", "Try these servers, or all, and say what fails and why")
            .operands("[NAME|URL]...")
            .flags(CHECKING),
        Command::new("tools", "List the tools of a server, or of all, and their arguments")
            .operands("[NAME|URL]")
            .flags(INSPECTING),
        Command::new("search", "Find tools among all servers, as the hub's `search` does")
            .operands("QUERY...")
            .flags(&[SERVER, LIMIT, PROFILE, JSON, TIMEOUT, CONFIG, AGENT, PERSONAS_DIR]),
        Command::new("call", "Call a tool with an object of arguments; `-` reads it from stdin")
            .operands("[NAME|URL] [TOOL] [JSON]")
            .flags(INSPECTING),
        Command::new("install", "Lock and install the servers that npx and uvx fetch")
            .operands("[NAME]...")
            .flags(&[LOCKED, LOCK_SCOPE, JSON, TIMEOUT, CONFIG]),
        Command::new("update", "Move locked servers to newer versions, and show what changes")
            .operands("[NAME]...")
            .flags(&[CHECK, UNDO, YES, JSON, TIMEOUT, CONFIG]),
        Command::new("status", "Show what runs now for all agents, and what has failed")
            .operands("[NAME]...")
            .flags(&[JSON, CONFIG]),
        Command::new("log", "Show all agents' starts, calls, failures and stderr")
            .operands("[NAME]")
            .flags(&[FOLLOW, FAILED, OF_AGENT, SINCE, LINES, JSON, CONFIG]),
        Command::new("login", "Sign in to a remote server, once for all agents")
            .operands("NAME|URL")
            .flags(&[CONFIG, AGENT, HEADER, SCOPE, DEVICE_CODE]),
        Command::new("logout", "Revoke and delete a server's sign-in")
            .operands("NAME|URL")
            .flags(&[CONFIG, AGENT]),
        COMPLETIONS,
    ],
    ..Program::BASE
};

fn main() -> ExitCode {
    config::program::add_stored_path();
    WMCP.main(|args| match args.command {
        "check" => inspect::run(check::run, &args),
        "tools" => inspect::run(tools::run, &args),
        "search" => inspect::run(search::run, &args),
        "call" => inspect::run(call::run, &args),
        "install" => inspect::run(locks::install::run, &args),
        "update" => inspect::run(locks::update::run, &args),
        "status" => status::run(&args),
        "log" => log::run(&args),
        "login" => login::login(&args),
        "logout" => login::logout(&args),
        _ => serve::run(&args),
    })
}
