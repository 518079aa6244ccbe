//! Windows, as seen from inside WSL.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use config::Process;

use crate::{Result, Side};

/// The Windows side, with its profile folder at `home` or wherever it can be found.
pub fn windows_side(home: Option<PathBuf>) -> Result<Side> {
    let home = home.or_else(home_on_path).or_else(home_from_windows).ok_or_else(|| {
        "cannot find the Windows profile; run this inside WSL, or name it: \
         --windows-home /mnt/c/Users/NAME"
            .to_owned()
    })?;
    if !home.is_dir() {
        Err(format!("the Windows profile {} is not a folder", home.display()))?;
    }
    Ok(Side::windows(std::path::absolute(home)?))
}

/// The Windows profile that holds `path`, such as `/mnt/c/Users/me`.
pub fn profile_above(path: &Path) -> Option<&Path> {
    let is_profile = |it: &&Path| it.parent().is_some_and(|parent| parent.ends_with("Users"));
    path.ancestors()
        .find(is_profile)
        .filter(|it| cfg!(target_os = "linux") && it.join("AppData").is_dir())
}

/// Makes Windows start `process` in this distribution as this user. `--exec` keeps a shell from
/// reading the arguments, and `env` stands in for the variables, which do not cross.
pub fn wrap(process: Process, account: &[String]) -> Process {
    let mut args = account.to_vec();
    args.extend(["--exec".into(), "/usr/bin/env".into()]);
    args.extend(process.env.iter().map(|(name, value)| format!("{name}={value}")));
    args.push(process.command);
    args.extend(process.args);
    Process { command: "wsl.exe".into(), args, ..Process::default() }
}

/// The arguments of `wsl.exe` that choose this distribution and user.
pub fn account() -> std::result::Result<Vec<String>, String> {
    let variable = |name| env::var(name).ok().filter(|value| !value.is_empty());
    let distribution = variable("WSL_DISTRO_NAME")
        .ok_or("WSL_DISTRO_NAME is not set; --windows works from inside WSL")?;
    let user = variable("USER").or_else(|| output("id", &["-un"])).ok_or("USER is not set")?;
    Ok(vec!["-d".into(), distribution, "-u".into(), user])
}

/// WSL appends Windows' PATH, which always holds this folder of the profile.
fn home_on_path() -> Option<PathBuf> {
    let path = env::var("PATH").ok()?;
    let mut folders = path.split(':').map(|folder| folder.trim_end_matches('/'));
    let home = folders.find_map(|it| it.strip_suffix("/AppData/Local/Microsoft/WindowsApps"));
    home.map(PathBuf::from).filter(|home| home.is_dir())
}

fn home_from_windows() -> Option<PathBuf> {
    let ask = |shell| output(shell, &["/d", "/c", "echo", "%USERPROFILE%"]);
    let profile = ask("cmd.exe").or_else(|| ask("/mnt/c/Windows/System32/cmd.exe"))?;
    output("wslpath", &["-u", &profile]).map(PathBuf::from)
}

fn output(program: &str, args: &[&str]) -> Option<String> {
    let output = Command::new(program).args(args).stdin(Stdio::null()).output().ok()?;
    let text = String::from_utf8(output.stdout).ok()?;
    (output.status.success() && !text.trim().is_empty()).then(|| text.trim().into())
}
