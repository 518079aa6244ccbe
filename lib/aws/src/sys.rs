//! What differs between operating systems.

use std::process::Command;

#[cfg(unix)]
pub fn shell(line: &str) -> Command {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", line]);
    command
}

#[cfg(windows)]
pub fn shell(line: &str) -> Command {
    use std::os::windows::process::CommandExt;

    let mut command = Command::new("cmd.exe");
    // With /S, cmd drops exactly the outer quotes and leaves the line's own.
    command.args(["/S", "/C"]).raw_arg(format!("\"{line}\""));
    command
}
