//! A server that is a child process, spoken to on its standard streams.

use std::io::BufReader;
use std::process::{self, ChildStderr, ChildStdout, Command, Stdio};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use config::KillOnClose;
use mcp::backpressure::Charged;
use mcp::lines::{self, Line};
use mcp::sync::Monitor;
use mcp::{Error, MAX_MESSAGE_BYTES, Packet, threads};

use crate::channel::Channel;
use crate::link::{Envelope, Failure, Link};
use crate::log::Stream;
use crate::pipe::Pipe;
use crate::program::{Program, Spawned};
use crate::shutdown::Cleanup;
use crate::sys;

/// How long a child and its own children have after its input is closed, and again after SIGTERM.
const STOP_STEP: Duration = Duration::from_secs(2);
/// How long the last output of a dead child is waited for.
const OUTPUT_PATIENCE: Duration = Duration::from_millis(300);
/// Nothing tells us when a process ends that is not our own child.
const GROUP_CHECK_INTERVAL: Duration = Duration::from_millis(50);

pub struct Child {
    channel: Arc<Channel>,
    input: Pipe,
    life: Monitor<Life>,
    /// Whether it is tried with an opening that some sound servers exit at.
    is_probe: bool,
}

#[derive(Default)]
struct Life {
    stopping: bool,
    /// It has exited or closed a stream before it was told to stop.
    is_lost: bool,
    exited: bool,
    closed_outputs: usize,
}

impl Child {
    pub fn start(
        program: &dyn Program,
        channel: &Arc<Channel>,
        is_probe: bool,
    ) -> Result<Arc<Child>, Error> {
        let cleanup = Cleanup::begin();
        let failed = |cause: String| Error::unavailable(channel.options.masked(&cause));
        let (stdin, input) = Pipe::open().map_err(|it| failed(format!("cannot start: {it}")))?;
        let prepare = |command: &mut Command| {
            let command = command.stdin(stdin).stdout(Stdio::piped()).stderr(Stdio::piped());
            config::in_own_group(command);
        };
        let Spawned { process, group } = program.spawn(Box::new(prepare)).map_err(failed)?;
        let id = process.id();
        channel.process_id.get_or_init(|| group);
        channel.log.begin_child();
        channel.begin_run();
        let child =
            Arc::new(Child { channel: channel.clone(), input, life: Monitor::default(), is_probe });
        if let Err(error) = child.attend(process, group, cleanup) {
            sys::signal_group(id, true);
            child.input.close();
            return Err(error);
        }
        Ok(child)
    }

    /// No thread is joined, since a daemon that has left the group may keep a pipe open for ever.
    fn attend(
        self: &Arc<Self>,
        mut process: process::Child,
        group: u32,
        cleanup: Cleanup,
    ) -> Result<(), Error> {
        let id = process.id();
        let (stdout, stderr) =
            process.stdout.take().zip(process.stderr.take()).expect("both are piped");
        let [waiter, writer, reader, logger, stopper] = [(); 5].map(|()| self.clone());
        let logging_exit = Cleanup::begin();
        threads::spawn("child", move || {
            waiter.await_exit(process);
            drop(logging_exit);
        })?;
        let guard = KillOnClose::new(id, true).map_err(|it| Error::unavailable(it.to_string()))?;
        threads::spawn("child-in", move || writer.write_input())?;
        threads::spawn("child-out", move || reader.read_output(stdout))?;
        threads::spawn("child-err", move || logger.read_errors(stderr))?;
        threads::spawn("child-stop", move || {
            stopper.stop_when_told(id, group);
            drop((guard, cleanup));
        })
    }

    fn await_exit(&self, mut process: process::Child) {
        let status = process.wait().map_or_else(|it| it.to_string(), |it| it.to_string());
        let (log, run) = (&self.channel.log, self.channel.run.get());
        let is_lost = self.note_loss();
        if is_lost {
            log.note_exit(&status);
        }
        run.inspect(|run| run.no_longer_runs());
        self.channel.retire();
        self.life.change(|life| life.exited = true);
        drop(self.life.wait(Some(Instant::now() + OUTPUT_PATIENCE), |it| it.closed_outputs == 2));
        let has_died = is_lost && (self.channel.is_greeted() || !self.is_probe);
        match run {
            Some(run) if has_died => run.died(&status, &log.last_stderr()),
            Some(run) => run.stopped(&status),
            None => {}
        }
        self.channel.close(Error::unavailable(log.death_by(&status)));
    }

    /// Returns whether the child has ended of its own accord.
    fn note_loss(&self) -> bool {
        self.life.change(|life| {
            life.is_lost |= !life.stopping;
            life.is_lost
        })
    }

    /// Closed input asks; SIGTERM insists; SIGKILL ends it. A wrapper such as `sh` or `npx` may end
    /// before the server that it started, so it is the whole group that gets the time.
    fn stop_when_told(&self, id: u32, group: u32) {
        drop(self.life.wait(None, |life| life.stopping || life.exited));
        self.input.close();
        for (group, force) in [(group, false), (id, true)] {
            if self.ends_by(id, Instant::now() + STOP_STEP) {
                return;
            }
            sys::signal_group(group, force);
        }
    }

    fn ends_by(&self, id: u32, deadline: Instant) -> bool {
        if !self.life.wait(Some(deadline), |life| life.exited).exited {
            return false;
        }
        while sys::group_exists(id) {
            if Instant::now() >= deadline {
                return false;
            }
            thread::sleep(GROUP_CHECK_INTERVAL);
        }
        true
    }

    fn write_input(&self) {
        self.input.drain();
        self.give_up();
    }

    fn read_output(&self, stdout: ChildStdout) {
        let mut stdout = BufReader::with_capacity(64 << 10, Charged::new(stdout));
        while let Ok(Some(line)) = lines::read(&mut stdout, MAX_MESSAGE_BYTES) {
            let charge = stdout.get_mut().take_charge();
            match line {
                Line::Whole(line) => match Packet::from_server(&line) {
                    Packet::One(Err(_)) => self.skip(&line),
                    packet => self.channel.receive(packet, charge, None),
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
            Some(id) => self.channel.end(id, Ok(Err(error))),
            // It may be anybody's, and nobody may be left waiting for it.
            None => self.channel.fail_all(&error),
        }
    }

    fn read_errors(&self, stderr: ChildStderr) {
        let mut stderr = BufReader::new(stderr);
        while let Ok(Some(Line::Whole(line) | Line::Cut(line))) = lines::read(&mut stderr, 64 << 10)
        {
            let line = self.channel.log.record(&self.channel.options, Stream::Stderr, &line);
            self.channel.run.get().inspect(|run| run.stderr(&line));
        }
        self.life.change(|life| life.closed_outputs += 1);
    }

    /// A child that has closed a stream is of no more use, even if it lives on.
    fn give_up(&self) {
        self.note_loss();
        self.channel.retire();
        self.close();
    }

    /// The line may be a damaged result, so the history learns only that there was one.
    fn skip(&self, line: &[u8]) {
        self.channel.log.record(&self.channel.options, Stream::Stdout, line);
        if let Some(run) = self.channel.run.get() {
            run.stderr(&format!("(skipped {} bytes on stdout that are not MCP)", line.len()));
        }
    }
}

impl Link for Child {
    fn request(&self, id: u64, json: Vec<u8>, _: Envelope) {
        // A child that is going away fails its calls itself, with the cause.
        if let Err(error) = self.send(json)
            && self.channel.is_open()
        {
            self.channel.end(id, Err(Failure::lost(error)));
        }
    }

    fn send(&self, json: Vec<u8>) -> Result<(), Error> {
        let taken = self.input.send(lines::frame(json));
        if taken { Ok(()) } else { Err(Error::unavailable("the server is not reading its input")) }
    }

    fn post(&self, json: Vec<u8>) {
        let _ = self.send(json);
    }

    fn has_unread_input(&self) -> bool {
        self.input.has_unread()
    }

    fn close(&self) {
        self.life.change(|life| life.stopping = true);
    }
}
