//! What differs between operating systems.

use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The file that a shell would run for this path.
#[cfg(unix)]
pub fn executable(path: &Path) -> Option<PathBuf> {
    config::files::is_executable(path).then(|| path.to_owned())
}

#[cfg(windows)]
pub fn executable(path: &Path) -> Option<PathBuf> {
    ["exe", "cmd", "bat"].iter().map(|kind| path.with_extension(kind)).find(|path| path.is_file())
}

/// Hands the terminal, signals and exit code over to the command.
#[cfg(unix)]
pub fn replace_with(command: &mut Command) -> io::Result<i32> {
    Err(std::os::unix::process::CommandExt::exec(command))
}

#[cfg(windows)]
pub fn replace_with(command: &mut Command) -> io::Result<i32> {
    Ok(command.status()?.code().unwrap_or(1))
}
