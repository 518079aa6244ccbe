//! `wmcp-http systemd`: user units that run `serve` as this command line describes it.

use std::collections::HashSet;
use std::env;
use std::ffi::OsStr;
use std::net::SocketAddr;
use std::path::{self, Path};

use cli::{Args, Failure, Flag};
use config::files::{self, Access, Staged};
use config::{Config, Origin, paths};

use crate::options::{self, Options};
use crate::serve::GRACE;

const OWN_FLAGS: &[Flag] = &[
    Flag::switch("install", "Write into ~/.config/systemd/user instead of printing"),
    Flag::switch("socket", "Add a socket unit, which starts the service on first use"),
    Flag::value("memory-max", "SIZE", "The cap on the gateway and its servers, 4G by default"),
];
pub const FLAGS: [Flag; OWN_FLAGS.len() + options::FLAGS.len()] =
    Flag::join(OWN_FLAGS, options::FLAGS);

const SERVICE: &str = "wmcp-http.service";
const SOCKET: &str = "wmcp-http.socket";
const DEFAULT_MEMORY_MAX: &str = "4G";
/// Time to stop the servers, once running calls have had their grace.
const STOP_MARGIN_SECONDS: u64 = 15;
/// Anyone can read a unit, so no variable that may hold a secret is among these.
const CARRIED_VARIABLES: &[&str] = &[
    "MCP_PORT",
    "MCP_SSE_PING_MS",
    "WMCP_ENABLE_PERSONAS",
    "PERSONAS_DIR",
    "XDG_CONFIG_HOME",
    "XDG_STATE_HOME",
];

pub fn run(args: &Args) -> cli::Result {
    let options = Options::resolve(args)?;
    let addresses = transport::http::addresses(&options.host)?;
    options.token_rule(addresses.iter().copied())?;
    check_config(&options)?;

    let mut units = vec![(SERVICE, service(args)?)];
    if args.has("socket") {
        if options.port == 0 {
            return Err(Failure::Usage("--socket needs a port other than 0".into()));
        }
        let addresses = addresses.into_iter().map(|ip| SocketAddr::new(ip, options.port));
        units.push((SOCKET, socket(addresses)));
    }
    if args.has("install") {
        return install(&units);
    }
    let texts: Vec<_> = units.iter().map(|(name, text)| format!("# {name}\n{text}")).collect();
    cli::print(texts.join("\n"))
}

fn service(args: &Args) -> cli::Result<String> {
    let (command, environment) = (command_line(args)?, environment()?);
    let folder = plain_path(&env::current_dir()?)?;
    let stop_seconds = GRACE.as_secs() + STOP_MARGIN_SECONDS;
    let memory_max = args.value("memory-max")?.unwrap_or_else(|| DEFAULT_MEMORY_MAX.to_owned());
    if !is_size(&memory_max) {
        return Err(Failure::Usage("--memory-max takes a size such as 512M, 8G or 25%".into()));
    }
    let socket = match args.has("socket") {
        true => format!("Requires={SOCKET}\nAfter={SOCKET}\n"),
        false => String::new(),
    };
    Ok(format!(
        "[Unit]
Description=MCP servers behind one port
{socket}
[Service]
Type=notify
ExecStart={command}
# Where .env and prompts/ are looked for.
WorkingDirectory=-{folder}
{environment}Restart=on-failure
RestartSec=2
# SIGTERM reaches only the gateway, so that its servers can finish their calls.
KillMode=mixed
TimeoutStopSec={stop_seconds}
# A server that breaks the cap is killed alone, and the gateway starts it again.
MemoryMax={memory_max}
OOMPolicy=continue

[Install]
WantedBy=default.target
"
    ))
}

fn socket(addresses: impl Iterator<Item = SocketAddr>) -> String {
    let listen: String = addresses.map(|address| format!("ListenStream={address}\n")).collect();
    format!(
        "[Unit]
Description=The port of wmcp-http

[Socket]
{listen}# Starts even where an address, such as ::1, is absent.
FreeBind=yes

[Install]
WantedBy=sockets.target
"
    )
}

/// This binary, and the flags of `serve` that were given.
fn command_line(args: &Args) -> cli::Result<String> {
    let program = env::current_exe()?;
    if program.to_string_lossy().contains(['"', '\'', '\\']) {
        return Err(unusable(&program));
    }
    let mut words = vec![quoted(program.as_os_str())?];
    for flag in options::FLAGS {
        for value in args.raw(flag.long) {
            words.push(format!("--{}", flag.long));
            let value = match flag.value {
                None => continue,
                Some("PATH" | "DIR") => path::absolute(value)?.into(),
                Some(_) => value.clone(),
            };
            words.push(quoted(&value)?.replace('$', "$$"));
        }
    }
    Ok(words.join(" "))
}

/// With this shell's PATH, since the manager's own lacks what nvm, uv and cargo add.
fn environment() -> cli::Result<String> {
    let mut seen = HashSet::new();
    let search_path = env::var_os("PATH").unwrap_or_default();
    let folders = env::split_paths(&search_path);
    let folders = folders.filter(|folder| folder.is_absolute() && seen.insert(folder.clone()));
    let carried = CARRIED_VARIABLES.iter().filter_map(|name| Some((*name, env::var_os(name)?)));
    let mut lines = String::new();
    for (name, value) in [("PATH", env::join_paths(folders)?)].into_iter().chain(carried) {
        if !value.is_empty() {
            let assignment = [OsStr::new(name), &value].join(OsStr::new("="));
            lines += &format!("Environment={}\n", quoted(&assignment)?);
        }
    }
    Ok(lines)
}

/// One word of `ExecStart` or `Environment`.
fn quoted(word: &OsStr) -> cli::Result<String> {
    let word = word.to_str().ok_or_else(|| unusable(word.as_ref()))?;
    let is_plain = |c: char| c.is_alphanumeric() || "/._-:=,+@".contains(c);
    if !word.is_empty() && word.chars().all(is_plain) {
        return Ok(word.to_owned());
    }
    let escape = |c: char| match c {
        '%' => "%%".to_owned(),
        '"' | '\\' => format!("\\{c}"),
        _ if c.is_ascii_control() => format!("\\x{:02x}", c as u8),
        _ => c.to_string(),
    };
    Ok(format!("\"{}\"", word.chars().map(escape).collect::<String>()))
}

/// For a setting that knows no quotes.
fn plain_path(path: &Path) -> cli::Result<String> {
    let text = path.to_str().filter(|text| !text.contains(char::is_control));
    let text = text.ok_or_else(|| unusable(path))?.replace('%', "%%");
    Ok(if text.ends_with([' ', '\\']) { text + "/" } else { text })
}

fn unusable(path: &Path) -> Failure {
    Failure::Error(format!("systemd does not accept the characters in {path:?}"))
}

fn is_size(text: &str) -> bool {
    let number = text.strip_suffix(['K', 'M', 'G', 'T', '%']).unwrap_or(text);
    let most = if text.ends_with('%') { 100 } else { u64::MAX };
    text == "infinity" || number.parse().is_ok_and(|number| (1..=most).contains(&number))
}

/// Says now what the service would only find later, in its journal.
fn check_config(options: &Options) -> cli::Result {
    let config = match &options.config {
        Some(path) => Some(Config::load(path)?),
        None => paths::default_config().ok().and_then(|path| Config::load(&path).ok()),
    };
    let Some(config) = config else { return Ok(()) };
    for name in config.variable_names() {
        let variables = config.variables(config::Layer::User);
        let in_shell = matches!(variables.get(name), Ok(Some((_, Origin::Environment))));
        let in_dotenv = variables.is_stored(name);
        if in_shell && !in_dotenv && !config::secret::is_plain_variable(name) {
            cli::note(format_args!(
                "{name} is set only in this shell; for the service, run `twmcp secret set {name}`"
            ));
        }
    }
    Ok(())
}

fn install(units: &[(&str, String)]) -> cli::Result {
    let base = paths::from_variable("XDG_CONFIG_HOME");
    let base = base.map_or_else(|| paths::home().map(|home| home.join(".config")), Ok)?;
    let folder = base.join("systemd").join("user");
    for (name, text) in units {
        let path = folder.join(name);
        if let Some(old) = files::read_if_present(&path)?.filter(|old| old != text) {
            let mut spares = (1..).map(|number| folder.join(format!("{name}.{number}~")));
            let spare = spares.find(|spare| !spare.exists()).expect("numbers do not run out");
            Staged::new(&spare, old.as_bytes(), Access::Private)?.create()?;
            cli::print(format_args!("Kept the previous unit as {}\n", spare.display()))?;
        }
        Staged::new(&path, text.as_bytes(), Access::Unchanged)?.replace()?;
        cli::print(format_args!("Wrote {}\n", path.display()))?;
    }
    let names: Vec<_> = units.iter().map(|(name, _)| *name).collect();
    let last = names[names.len() - 1];
    if last == SERVICE && folder.join(SOCKET).exists() {
        cli::note(format_args!(
            "{SOCKET} may still hold the port: systemctl --user disable --now {SOCKET}"
        ));
    }
    cli::print(format_args!(
        "To start it afresh, now and at each login:\n  \
         systemctl --user daemon-reload\n  \
         systemctl --user stop {}\n  \
         systemctl --user enable --now {last}\n",
        names.join(" ")
    ))
}
