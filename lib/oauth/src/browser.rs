//! Opens the user's browser, never through a shell.

use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, fs, thread};

use crate::sys;

const WINDOWS: &str = "rundll32.exe url.dll,FileProtocolHandler";
/// Agents may start us without the Windows folders on `PATH`.
const WINDOWS_FROM_WSL: &str = "/mnt/c/Windows/System32/rundll32.exe url.dll,FileProtocolHandler";

/// Tries each way until one starts. If none does, the user still has the printed URL.
pub fn open(url: &str) {
    let chosen = env::var_os("BROWSER").unwrap_or_default();
    let chosen: Vec<_> = env::split_paths(&chosen).map(|way| way.display().to_string()).collect();
    let ways = chosen.iter().map(String::as_str).chain(system_ways().iter().copied());
    if let Some(mut child) = ways.filter_map(|way| command(way, url)?.spawn().ok()).next() {
        let _ = thread::Builder::new().spawn(move || child.wait());
    }
}

fn system_ways() -> &'static [&'static str] {
    let kernel = || fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
    match env::consts::OS {
        "windows" => &[WINDOWS],
        "macos" => &["open"],
        _ if env::var_os("WSL_DISTRO_NAME").is_some()
            || kernel().to_lowercase().contains("microsoft") =>
        {
            &[WINDOWS, WINDOWS_FROM_WSL, "xdg-open"]
        }
        _ => &["xdg-open"],
    }
}

/// `way` is a program's path, or a program and its arguments, where `%s` may stand for the URL.
fn command(way: &str, url: &str) -> Option<Command> {
    let words = if Path::new(way).is_file() { vec![way] } else { way.split_whitespace().collect() };
    let (program, arguments) = words.split_first()?;
    let mut command = Command::new(program);
    command.args(arguments.iter().map(|argument| argument.replace("%s", url)));
    command.args((!way.contains("%s")).then_some(url));
    // Our own streams may carry MCP.
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    sys::detach(&mut command);
    Some(command)
}
