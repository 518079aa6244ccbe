//! What a child is started from.

use std::io::{self, ErrorKind};
use std::process::{Child, Command};

/// One start may spawn it more than once.
pub trait Program: Send + Sync {
    /// `prepare` sets the command's standard streams and its process group.
    fn spawn(&self, prepare: Box<dyn FnOnce(&mut Command) + '_>) -> Result<Spawned, String>;
}

pub struct Spawned {
    pub process: Child,
    /// The server's process group. `process` leads it, or else takes it along when it is killed.
    pub group: u32,
}

impl<F: Fn() -> Command + Send + Sync> Program for F {
    fn spawn(&self, prepare: Box<dyn FnOnce(&mut Command) + '_>) -> Result<Spawned, String> {
        let mut command = self();
        prepare(&mut command);
        let process = command.spawn().map_err(|cause| start_failure(&command, &cause))?;
        Ok(Spawned { group: process.id(), process })
    }
}

/// Why a command did not start, in words that lead to the fix.
fn start_failure(command: &Command, cause: &io::Error) -> String {
    let program = command.get_program().display();
    match (command.get_current_dir().filter(|folder| !folder.is_dir()), cause.kind()) {
        (Some(folder), _) => format!("the server's `cwd`, {}, is not a folder", folder.display()),
        (None, ErrorKind::NotFound) if program.to_string().contains(' ') => format!(
            "command not found: {program}; `command` is the program alone, and the rest goes in `args`"
        ),
        (None, ErrorKind::NotFound) => {
            format!("command not found: {program}; install it, or give its full path in `command`")
        }
        (None, _) => format!("cannot start {program}: {cause}"),
    }
}
