//! What differs between operating systems.

use std::io;
use std::process::Command;

/// Hands the terminal, signals and exit code over to the command.
#[cfg(unix)]
pub fn replace_with(command: &mut Command) -> io::Result<i32> {
    Err(std::os::unix::process::CommandExt::exec(command))
}

#[cfg(windows)]
pub fn replace_with(command: &mut Command) -> io::Result<i32> {
    Ok(command.status()?.code().unwrap_or(1))
}
