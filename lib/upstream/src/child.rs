//! A server that is a child process, spoken to on its standard streams.

use std::collections::VecDeque;
use std::io::{self, BufReader, ErrorKind};
use std::process::{self, ChildStderr, ChildStdout, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use mcp::lines::{self, Line};
use mcp::sync::{Lock, Mailbox, Monitor};
use mcp::{Error, MAX_MESSAGE_BYTES, Packet};

use crate::link::{Envelope, Failure, Link};
use crate::pipe::Pipe;
use crate::router::Router;
use crate::shutdown::Chore;
use crate::{sys, threads};

/// How long a child has after its input is closed, and again after SIGTERM.
const STOP_STEP: Duration = Duration::from_secs(2);
/// How long the output of a dead child, and its own children, are waited for.
const AFTERMATH: Duration = Duration::from_millis(300);
const MAX_LOG_LINES_A_SECOND: usize = 500;
const MAX_LOG_LINE_CHARS: usize = 2000;
const LAST_WORDS: usize = 8;

pub struct Child {
    router: Arc<Router>,
    input: Pipe,
    life: Monitor<Life>,
    log: Mutex<Log>,
}

#[derive(Default)]
struct Life {
    stopping: bool,
    exited: bool,
    closed_outputs: usize,
}

#[derive(Default)]
struct Log {
    last_words: VecDeque<String>,
    second: Option<Instant>,
    lines_this_second: usize,
}

/// Why a command did not start, in words that lead to the fix.
pub fn start_failure(command: &Command, cause: &io::Error) -> String {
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

impl Child {
    pub fn start(mut command: Command, router: &Arc<Router>) -> Result<Arc<Child>, Error> {
        let (stdin, input) =
            Pipe::open().map_err(|cause| Error::unavailable(start_failure(&command, &cause)))?;
        sys::tether(command.stdin(stdin).stdout(Stdio::piped()).stderr(Stdio::piped()));
        let child = Arc::new(Child {
            router: router.clone(),
            input,
            life: Monitor::default(),
            log: Mutex::default(),
        });
        let started = Arc::new(Mailbox::default());
        let (this, report, chore) = (child.clone(), started.clone(), Chore::begin());
        // The child is tethered to the thread that spawns it, so that thread must outlast it.
        let supervise = move || {
            let process = command.spawn().map_err(|cause| start_failure(&command, &cause));
            // It holds the reading end of the input, which would hide that the child has closed its own.
            drop(command);
            report.push(process.as_ref().err().cloned());
            process.into_iter().for_each(|process| this.supervise(process));
            drop(chore);
        };
        threads::spawn("child", supervise)?;
        match started.pop(None).flatten() {
            Some(failure) => Err(Error::unavailable(router.home.options.masked(&failure))),
            None => Ok(child),
        }
    }

    fn supervise(self: &Arc<Self>, mut process: process::Child) {
        let id = process.id();
        let (stdout, stderr) =
            process.stdout.take().zip(process.stderr.take()).expect("both are piped");
        // None is joined, since a daemon that has left the group may keep a pipe open for ever.
        let (writer, reader, logger, stopper) =
            (self.clone(), self.clone(), self.clone(), self.clone());
        let tended = threads::spawn("child-in", move || writer.write_input())
            .and_then(|()| threads::spawn("child-out", move || reader.read_output(stdout)))
            .and_then(|()| threads::spawn("child-err", move || logger.read_errors(stderr)))
            .and_then(|()| threads::spawn("child-stop", move || stopper.stop_when_told(id)));
        if tended.is_err() {
            sys::signal_group(id, true);
        }

        let status = process.wait();
        self.router.retire();
        self.life.change(|life| life.exited = true);
        let deadline = Instant::now() + AFTERMATH;
        let has_orphans = sys::signal_group(id, false);
        drop(self.life.wait(Some(deadline), |life| life.closed_outputs == 2));
        self.router.close(Error::unavailable(self.obituary(status)));
        if has_orphans {
            thread::sleep(deadline.saturating_duration_since(Instant::now()));
            sys::signal_group(id, true);
        }
    }

    /// Closed input asks; SIGTERM insists; SIGKILL ends it.
    fn stop_when_told(&self, id: u32) {
        drop(self.life.wait(None, |life| life.stopping || life.exited));
        self.input.close();
        for force in [false, true] {
            if !self.life.wait(Some(Instant::now() + STOP_STEP), |life| life.exited).exited {
                sys::signal_group(id, force);
            }
        }
    }

    fn write_input(&self) {
        self.input.drain();
        self.give_up();
    }

    fn read_output(&self, stdout: ChildStdout) {
        let mut stdout = BufReader::with_capacity(64 << 10, stdout);
        while let Ok(Some(line)) = lines::read(&mut stdout, MAX_MESSAGE_BYTES) {
            match line {
                Line::Whole(line) => match Packet::from_server(&line) {
                    Packet::One(Err(_)) => self.record("not MCP, skipped: ", &line),
                    packet => self.router.receive(packet, None),
                },
                Line::Cut(start) => self.drop_reply(&start),
            }
        }
        self.give_up();
        self.life.change(|life| life.closed_outputs += 1);
    }

    fn drop_reply(&self, start: &[u8]) {
        let error = Error::unavailable(format!("a reply was dropped: {}", Error::too_large()));
        match mcp::id_of_damaged_reply(start) {
            Some(id) => self.router.end(id, Ok(Err(error))),
            // It may be anybody's, and nobody may be left waiting for it.
            None => self.router.fail_all(&error),
        }
    }

    fn read_errors(&self, stderr: ChildStderr) {
        let mut stderr = BufReader::new(stderr);
        while let Ok(Some(Line::Whole(line) | Line::Cut(line))) = lines::read(&mut stderr, 64 << 10)
        {
            self.record("", &line);
        }
        self.life.change(|life| life.closed_outputs += 1);
    }

    /// A child that has closed a stream is of no more use, even if it lives on.
    fn give_up(&self) {
        self.router.retire();
        self.close();
    }

    fn record(&self, remark: &str, line: &[u8]) {
        let options = &self.router.home.options;
        let text: String = options
            .masked(&String::from_utf8_lossy(line))
            .chars()
            .take(MAX_LOG_LINE_CHARS)
            .collect();
        let count = self.log.locked().add(text.clone());
        if count <= MAX_LOG_LINES_A_SECOND && !options.quiet {
            let more = if count == MAX_LOG_LINES_A_SECOND {
                " (the rest of this second's lines are left out)"
            } else {
                ""
            };
            mcp::log::line(&options.name, format_args!("{remark}{text}{more}"));
        }
    }

    fn obituary(&self, status: io::Result<ExitStatus>) -> String {
        let status = status.map_or_else(|cause| cause.to_string(), |status| status.to_string());
        format!("the server has stopped ({status}){}", self.last_words())
    }
}

impl Log {
    /// Returns how many lines this second has seen.
    fn add(&mut self, line: String) -> usize {
        if self.last_words.len() == LAST_WORDS {
            self.last_words.pop_front();
        }
        self.last_words.push_back(line);
        if self.second.is_none_or(|start| start.elapsed() >= Duration::from_secs(1)) {
            (self.second, self.lines_this_second) = (Some(Instant::now()), 0);
        }
        self.lines_this_second += 1;
        self.lines_this_second
    }
}

impl Link for Child {
    fn request(&self, id: u64, json: Vec<u8>, _: Envelope) {
        // A child that is going away fails its calls itself, with the cause.
        if let Err(error) = self.send(json)
            && self.router.is_open()
        {
            self.router.end(id, Err(Failure::lost(error)));
        }
    }

    fn send(&self, json: Vec<u8>) -> Result<(), Error> {
        let taken = self.input.send(lines::frame(json));
        if taken { Ok(()) } else { Err(Error::unavailable("the server is not reading its input")) }
    }

    fn post(&self, json: Vec<u8>) {
        let _ = self.send(json);
    }

    fn close(&self) {
        self.life.change(|life| life.stopping = true);
    }

    fn last_words(&self) -> String {
        match Vec::from(self.log.locked().last_words.clone()).join("\n") {
            words if words.is_empty() => words,
            words => format!("\nits last lines were:\n{words}"),
        }
    }
}
