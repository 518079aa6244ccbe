//! Starts Codex with the bridge configured for that one run.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{Bridge, Settings, sys};

/// Each is longer than the bridge's own deadline, so that the bridge reports the cause.
const STARTUP_SECONDS: u32 = 45;
const TOOL_SECONDS: u32 = 130;

const FILE_VARIABLES: [&str; 7] = [
    "AWS_CONFIG_FILE",
    "AWS_SHARED_CREDENTIALS_FILE",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
    "AWS_CA_BUNDLE",
    "TWISP_MCP_TOKEN_FILE",
    "SSL_CERT_FILE",
];
const FOLDER_LIST_VARIABLES: [&str; 2] = ["PATH", "SSL_CERT_DIR"];

/// Checks access to the cloud, then becomes Codex. Where a process cannot be replaced, waits for
/// Codex and returns its exit code.
pub fn launch(settings: &Settings, mut arguments: Vec<OsString>) -> Result<i32, String> {
    let preflight = Bridge::connect(settings);
    upstream::shut_down();
    preflight.map_err(|error| format!("preflight: {error}"))?;
    let start = env::current_dir()
        .map_err(|error| format!("cannot find the working directory: {error}"))?;
    let codex = config::program::find("codex", None, &start)
        .ok_or("codex is not on PATH; install the Codex CLI")?;
    let at = override_position(&arguments);
    arguments.splice(at..at, ["-c".into(), server_override(settings, &start)?.into()]);
    let mut command = Command::new(&codex);
    leave_bazel(command.args(arguments), &start);
    sys::replace_with(&mut command)
        .map_err(|error| format!("cannot run {}: {error}", codex.display()))
}

/// First, unless the user has a `-c` after a subcommand: many releases of Codex then drop every
/// `-c` before that subcommand, so ours goes beside the user's last.
fn override_position(arguments: &[OsString]) -> usize {
    let words = arguments.iter().map(|word| word.to_string_lossy());
    // What follows either of these is another program's command line.
    let own: Vec<_> = words.take_while(|word| word != "--" && word != "sandbox").collect();
    let is_override = |word: &str| {
        matches!(word, "-c" | "--config")
            || word.starts_with("--config=")
            || word.starts_with("-c") && word.contains('=')
    };
    let last = own.iter().rposition(|word| is_override(word));
    last.filter(|&last| {
        own[..last].iter().any(|word| !word.starts_with('-') && !word.contains('='))
    })
    .unwrap_or(0)
}

/// The server's name is new each time, so that Codex merges no stale entry into it.
fn server_override(settings: &Settings, start: &Path) -> Result<String, String> {
    let name = &config::secret::random_token()[..10];
    let bridge =
        env::current_exe().map_err(|error| format!("cannot find this program: {error}"))?;
    let path =
        |path: &Path| path.to_str().map(string).ok_or(format!("{path:?} is not valid Unicode"));
    Ok(format!(
        "mcp_servers.twisp_bridge_{name}={{command={},args={},cwd={},env_vars={},\
         startup_timeout_sec={STARTUP_SECONDS},tool_timeout_sec={TOOL_SECONDS},\
         enabled=true,required=true}}",
        path(&bridge)?,
        array(&bridge_arguments(settings)),
        path(start)?,
        array(&forwarded_variables()),
    ))
}

fn bridge_arguments(settings: &Settings) -> Vec<&str> {
    let Settings { mode, env, region, url, account } = settings;
    let account = account.as_deref().unwrap_or_default();
    let mut arguments =
        vec!["--mode", mode.name(), "--account", account, "--env", env, "--region", region];
    // A query may hold a secret, which stays in the environment if it came from there.
    if !url.contains('?') || aws::variable("TWISP_MCP_URL").as_ref() != Some(url) {
        arguments.extend(["--url", url]);
    }
    arguments.push("serve");
    arguments
}

/// Codex hands a server only the variables that are named to it.
fn forwarded_variables() -> Vec<String> {
    let mut names: Vec<String> =
        env::vars_os().filter_map(|(name, _)| name.into_string().ok()).collect();
    names.retain(|name| {
        name.starts_with("AWS_")
            || name.starts_with("TWISP_")
            || name.to_ascii_uppercase().ends_with("_PROXY")
            || matches!(&**name, "HOME" | "PATH" | "SSL_CERT_FILE" | "SSL_CERT_DIR")
    });
    names.sort();
    names
}

/// TOML reads JSON's strings, except that it wants DEL escaped too.
fn string(text: &str) -> String {
    mcp::raw(text).get().replace('\u{7f}', r"\u007f")
}

fn array(texts: &[impl AsRef<str>]) -> String {
    format!("[{}]", texts.iter().map(|text| string(text.as_ref())).collect::<Vec<_>>().join(","))
}

/// `bazel run` starts us in a runfiles tree. Codex belongs where the user was, and relative paths
/// in the environment must still lead to the same files.
fn leave_bazel(command: &mut Command, start: &Path) {
    let set = |name| env::var_os(name).filter(|value| !value.is_empty());
    let in_runfiles = start.to_string_lossy().replace('\\', "/").contains(".runfiles/");
    let Some(folder) = set("BUILD_WORKING_DIRECTORY").filter(|_| in_runfiles) else { return };
    let anchored = |path: PathBuf| -> PathBuf {
        let kept = path.as_os_str().is_empty() || path.is_absolute() || path.starts_with("~");
        if kept { path } else { start.join(path).components().collect() }
    };
    let folder = anchored(folder.into());
    command.current_dir(&folder).env("PWD", &folder);
    command
        .envs(FILE_VARIABLES.iter().filter_map(|name| Some((name, anchored(set(name)?.into())))));
    command.envs(FOLDER_LIST_VARIABLES.iter().filter_map(|name| {
        Some((name, env::join_paths(env::split_paths(&set(name)?).map(anchored)).ok()?))
    }));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_override_stands_where_codex_keeps_it() {
        for (line, position) in [
            ("", 0),
            ("exec prompt", 0),
            ("-c a=1 -c b=2 exec", 0),
            ("-c a=1 exec -c b=2 prompt", 3),
            ("exec --config a=1 resume --config=b=2", 4),
            ("exec -ca=1", 1),
            ("exec -- -c a=1", 0),
            ("sandbox sh -c a=1", 0),
        ] {
            let words: Vec<OsString> = line.split_whitespace().map(Into::into).collect();
            assert_eq!(override_position(&words), position, "{line}");
        }
    }
}
