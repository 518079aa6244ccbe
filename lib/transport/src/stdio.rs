//! Serves one client on standard input and output.

use std::io::{self, BufReader, Stdin, Write};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use mcp::lines::{self, Line};
use mcp::sync::Lock;
use mcp::{Error, MAX_MESSAGE_BYTES, Packet, Server};

use crate::session::{Session, Work};
use crate::workers::{self, Next, Relief, Source};
use crate::{Eras, Outlet, sys};

/// How long input waits for one of the running calls to end, when no more may run.
const JAM_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Options {
    pub eras: Eras,
    /// Whether the server answers from memory, so that a client's opening needs no second thread.
    pub quick: bool,
}

/// Returns at the end of input, once every outstanding request is answered.
pub fn serve(server: Arc<dyn Server>, Options { eras, quick }: Options) {
    let outlet: Arc<dyn Outlet> = Arc::new(Stdout);
    let input = Mutex::new(Some(BufReader::with_capacity(64 << 10, io::stdin())));
    workers::drain(&Conversation {
        session: Session::new(server, eras, outlet.clone()),
        outlet,
        input,
        quick,
        flow: Flow::default(),
    });
}

struct Stdout;

impl Outlet for Stdout {
    fn send(&self, json: Vec<u8>) {
        // A client that has closed our output is found out at the end of input.
        let _ = io::stdout().write_all(&lines::frame(json));
    }
}

struct Conversation {
    session: Session,
    outlet: Arc<dyn Outlet>,
    /// `None` after the end of input.
    input: Mutex<Option<BufReader<Stdin>>>,
    quick: bool,
    flow: Flow,
}

/// Whether calls still end. If none does, they may be waiting for answers and cancellations that
/// are behind the next call in the input, so that one must be refused.
#[derive(Default)]
struct Flow {
    ended: AtomicU64,
    /// The count at which waiting last proved in vain.
    jammed_at: Mutex<Option<u64>>,
}

impl Flow {
    fn moves(&self) -> bool {
        let (seen, deadline) = (self.ended.load(Relaxed), Instant::now() + JAM_PATIENCE);
        while self.ended.load(Relaxed) == seen {
            let mut jammed_at = self.jammed_at.locked();
            if *jammed_at == Some(seen) || Instant::now() >= deadline {
                *jammed_at = Some(seen);
                return false;
            }
            drop(jammed_at);
            thread::sleep(Duration::from_millis(1));
        }
        true
    }
}

impl Source for Conversation {
    type Job = Work;
    /// Past this, input waits in its pipe.
    const MAX_WORKERS: usize = 1024;
    const HAS_QUICK_JOBS: bool = false;

    fn next(&self, _alone: bool) -> Next<Work> {
        let mut input = self.input.locked();
        while let Some(reader) = input.as_mut() {
            let packet = match lines::read(reader, MAX_MESSAGE_BYTES) {
                Ok(Some(Line::Whole(line))) => Packet::parse(&line),
                Ok(Some(Line::Cut(_))) => Packet::One(Err(Error::too_large().into())),
                Ok(None) | Err(_) => {
                    *input = None;
                    self.see_out();
                    break;
                }
            };
            let work = self.session.admit(packet);
            if !work.is_empty() {
                return Next::Job(work);
            }
        }
        Next::End
    }

    fn run(&self, mut work: Work, relief: Relief) {
        let has_room = self.quick && work.is_opening() || relief() || self.flow.moves();
        if !has_room {
            self.session.refuse(&mut work, &Error::unavailable("too many calls are running"));
        }
        self.session.run(work, &self.outlet, |reply| {
            reply.into_iter().for_each(|reply| self.outlet.send(reply))
        });
        self.flow.ended.fetch_add(has_room.into(), Relaxed);
    }
}

impl Conversation {
    /// Waits for the running calls, unless nobody is left to read their answers.
    fn see_out(&self) {
        self.session.end_of_input();
        let mut pause = Duration::from_micros(100);
        while self.session.is_busy() {
            if sys::stdout_is_closed() {
                self.session.cancel_all();
            }
            thread::sleep(pause);
            pause = (pause * 2).min(Duration::from_millis(50));
        }
    }
}
