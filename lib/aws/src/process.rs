//! `credential_process`: a command that prints credentials.

use std::io;
use std::path::Path;
use std::process::{Command, ExitStatus};

use aws_credential_types::Credentials;

use crate::error::Result;
use crate::profiles::Section;
use crate::reply::Document;
use crate::sys;

#[derive(PartialEq)]
pub struct Process {
    /// May hold a secret, so errors name the profile instead.
    command: String,
    profile: String,
}

impl Process {
    pub fn of(profile: &Section) -> Option<Process> {
        Some(Process { command: profile.get("credential_process")?, profile: profile.name.clone() })
    }

    pub fn fetch(&self) -> Result<Credentials> {
        let name = format!("the credential_process of the AWS profile {:?}", self.profile);
        let (status, output) = self.run().map_err(|error| format!("{name} failed: {error}"))?;
        if !status.success() {
            return Err(format!("{name} failed ({status})"));
        }
        let output =
            Document::parse(&String::from_utf8_lossy(&output), format!("the output of {name}"));
        if output.value["Version"] != 1 {
            return Err(output.lacks("Version"));
        }
        output.credentials(["AccessKeyId", "SecretAccessKey", "SessionToken", "Expiration"])
    }

    fn run(&self) -> io::Result<(ExitStatus, Vec<u8>)> {
        // A quoted path with blanks has lost its quotes in the config file's syntax.
        let path = Path::new(&self.command);
        let is_program = path.is_absolute() && self.command.contains(' ') && path.is_file();
        let command = if is_program { Command::new(path) } else { sys::shell(&self.command) };
        // Its stderr is for the user.
        config::command::capture(command)
    }
}
