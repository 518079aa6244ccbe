//! `credential_process`: a command that prints credentials.

use std::io::{self, Read};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use crate::profiles::Section;
use crate::reply::Document;
use crate::{Credentials, Result, sys};

const DEADLINE: Duration = Duration::from_secs(60);
const MOST_BYTES: u64 = 1 << 20;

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
        let mut command = if is_program { Command::new(path) } else { sys::shell(&self.command) };
        // Our own stdin may be a protocol stream. Its stderr is for the user.
        let mut child = command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn()?;
        finish(&mut child).inspect_err(|_| {
            let _ = child.kill();
            let _ = child.wait();
        })
    }
}

fn finish(child: &mut Child) -> io::Result<(ExitStatus, Vec<u8>)> {
    let deadline = Instant::now() + DEADLINE;
    let late = || io::Error::other(format!("it ran for more than {} s", DEADLINE.as_secs()));
    let mut stdout = child.stdout.take().expect("stdout is piped").take(MOST_BYTES);
    let (sender, receiver) = mpsc::channel();
    thread::Builder::new().name("credential_process".into()).spawn(move || {
        let mut output = Vec::new();
        sender.send(stdout.read_to_end(&mut output).map(|_| output))
    })?;
    let output = receiver.recv_timeout(DEADLINE).map_err(|_| late())??;
    if output.len() as u64 == MOST_BYTES {
        return Err(io::Error::other("it printed more than 1 MiB"));
    }
    while Instant::now() < deadline {
        match child.try_wait()? {
            Some(status) => return Ok((status, output)),
            None => thread::sleep(Duration::from_millis(2)),
        }
    }
    Err(late())
}
