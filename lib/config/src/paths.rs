//! Where the toolkit keeps things.

use std::io;
use std::path::PathBuf;

/// From the environment alone: the user database would add a tenth to a static binary.
pub fn home() -> io::Result<PathBuf> {
    let home = from_variable(if cfg!(windows) { "USERPROFILE" } else { "HOME" });
    home.ok_or_else(|| io::Error::other("cannot find the home folder; set HOME"))
}

/// The folder that a variable such as `XDG_CONFIG_HOME` names. Relative ones do not count.
pub fn from_variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute())
}

/// The config file of a program that was started with no variable but `HOME`.
pub fn home_config() -> io::Result<PathBuf> {
    Ok(home()?.join(".config").join("twmcp").join("config.toml"))
}

/// Under `XDG_CONFIG_HOME`, unless only `~/.config` has one.
pub fn default_config() -> io::Result<PathBuf> {
    match from_variable("XDG_CONFIG_HOME").map(|xdg| xdg.join("twmcp").join("config.toml")) {
        Some(moved) if moved.exists() || !home_config().is_ok_and(|it| it.exists()) => Ok(moved),
        _ => home_config(),
    }
}

/// Holds tokens, backups and the record of what was compiled. It may not exist yet.
pub fn state_dir() -> io::Result<PathBuf> {
    own_dir("XDG_STATE_HOME", &[".local", "state"])
}

/// Where the gateway runs a server that has no project. It may not exist yet.
pub fn server_dir(name: &str) -> io::Result<PathBuf> {
    let name: String = form_urlencoded::byte_serialize(name.as_bytes()).collect();
    Ok(state_dir()?.join("servers").join(name.replace('.', "%2E").replace('*', "%2A")))
}

/// Holds what can be made again. It may not exist yet.
pub fn cache_dir() -> io::Result<PathBuf> {
    own_dir("XDG_CACHE_HOME", &[".cache"])
}

fn own_dir(variable: &str, below_home: &[&str]) -> io::Result<PathBuf> {
    let base = match from_variable(variable) {
        Some(base) => base,
        None => home()?.join(PathBuf::from_iter(below_home)),
    };
    Ok(base.join("twmcp"))
}

/// Expands a leading `~`.
pub fn untilde(path: &str) -> PathBuf {
    match (path.strip_prefix('~'), home()) {
        (Some(""), Ok(home)) => home,
        (Some(rest), Ok(home)) if rest.starts_with(std::path::is_separator) => {
            home.join(rest.trim_start_matches(std::path::is_separator))
        }
        _ => path.into(),
    }
}
