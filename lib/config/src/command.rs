//! Runs commands that print a secret, such as a password manager's.

use std::io::{self, IsTerminal, PipeReader, Read, Seek, Write};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use crate::sys::{self, KillOnClose};
use crate::{paths, secret};

const DEADLINE: Duration = Duration::from_secs(60);
/// `Child` cannot wait with a deadline.
const EXIT_CHECK_INTERVAL: Duration = Duration::from_millis(2);
const MOST_BYTES: usize = 1 << 20;
const MOST_QUOTED_BYTES: u64 = 2000;

/// What a command prints, without its last line end. It gets no shell and no stdin. An error
/// quotes its stderr, and neither its output nor its arguments.
pub fn output(
    words: &[String],
    folder: Option<&Path>,
    variables: &[(&str, &str)],
) -> Result<String, String> {
    let (program, args) = words.split_first().ok_or("the command is empty")?;
    let run = || {
        // A file, since a daemon that the command leaves behind would hold a pipe open.
        let mut stderr = tempfile::tempfile()?;
        let mut command = Command::new(paths::untilde(program));
        command.args(args).envs(variables.iter().copied()).stderr(stderr.try_clone()?);
        if let Some(folder) = folder {
            command.current_dir(folder);
        }
        let (status, stdout) = capture(command)?;
        let mut said = Vec::new();
        stderr.rewind()?;
        stderr.take(MOST_QUOTED_BYTES).read_to_end(&mut said)?;
        Ok((status, stdout, said))
    };
    let (status, stdout, said) =
        run().map_err(|cause: io::Error| format!("`{program}` failed: {cause}"))?;
    let stdout = String::from_utf8(stdout).map_err(|_| format!("`{program}` printed no text"))?;
    let value = stdout.trim_end_matches(['\r', '\n']);
    if status.success() && !value.is_empty() {
        return Ok(value.into());
    }
    let mut said = String::from_utf8_lossy(&said).trim().to_owned();
    for line in value.lines().filter(|line| !line.trim().is_empty()) {
        said = said.replace(line, "***");
    }
    let how =
        if status.success() { "printed nothing".into() } else { format!("failed ({status})") };
    Err(format!("`{program}` {how}{}{said}", if said.is_empty() { "" } else { ": " }))
}

/// Runs a command with no stdin, for a minute at most, and gives up to 1 MiB of its stdout. On Linux
/// it does not outlive this process.
pub fn capture(mut command: Command) -> io::Result<(ExitStatus, Vec<u8>)> {
    // A daemon that the command leaves behind holds the pipe open, so we mark the end ourselves.
    let ((reader, mut writer), end) = (io::pipe()?, secret::random_token());
    let reading = thread::Builder::new().name("command output".into()).spawn({
        let end = end.clone();
        move || read_until(reader, end.as_bytes())
    })?;
    // Only the terminal's own process group may ask the user for a password.
    let has_own_group = !io::stdin().is_terminal();
    if has_own_group {
        sys::in_own_group(&mut command);
    }
    let mut child = command.stdin(Stdio::null()).stdout(writer.try_clone()?).spawn()?;
    let status = await_exit(&mut child, has_own_group).inspect_err(|_| {
        let _ = child.kill().and_then(|()| child.wait());
    });
    // This fails if the reader has had too much, which it then says.
    let _ = writer.write_all(end.as_bytes());
    let output = reading.join().expect("reading does not panic")?;
    Ok((status?, output))
}

fn await_exit(child: &mut Child, has_own_group: bool) -> io::Result<ExitStatus> {
    let (guard, began) = (KillOnClose::new(child.id(), has_own_group)?, Instant::now());
    while began.elapsed() < DEADLINE {
        if let Some(status) = child.try_wait()? {
            // What it has left running, such as an agent that caches a password, is meant to stay.
            guard.disarm();
            return Ok(status);
        }
        thread::sleep(EXIT_CHECK_INTERVAL);
    }
    Err(io::Error::other(format!("it ran for more than {} s", DEADLINE.as_secs())))
}

fn read_until(mut reader: PipeReader, end: &[u8]) -> io::Result<Vec<u8>> {
    let (mut output, mut chunk) = (Vec::new(), [0; 8 << 10]);
    while output.len() <= MOST_BYTES + end.len() {
        let (searched, count) = (output.len().saturating_sub(end.len()), reader.read(&mut chunk)?);
        output.extend_from_slice(&chunk[..count]);
        let found = output[searched..].windows(end.len()).position(|window| window == end);
        if found.is_some() || count == 0 {
            output.truncate(found.map_or(output.len(), |at| searched + at));
            return Ok(output);
        }
    }
    Err(io::Error::other("it printed more than 1 MiB"))
}
