//! One line on a terminal that says which servers are still awaited.

use std::thread;
use std::time::{Duration, Instant};

use dialoguer::console::{Term, truncate_str};
use mcp::sync::Monitor;

const FRAMES: [char; 10] = ['⠋', '⠙', '⠹', '⠸', '⠼', '⠴', '⠦', '⠧', '⠇', '⠏'];
const FRAME_TIME: Duration = Duration::from_millis(80);

pub struct Progress {
    /// A name is taken out when its server is done.
    awaited: Monitor<Vec<Option<String>>>,
}

impl Progress {
    pub fn new(names: Vec<String>) -> Progress {
        let awaited = Monitor::<Vec<_>>::default();
        awaited.peek().extend(names.into_iter().map(Some));
        Progress { awaited }
    }

    pub fn finish(&self, position: usize) {
        self.awaited.change(|names| names[position] = None);
    }

    /// Shows the line while `work` runs, and leaves nothing of it.
    pub fn during<T>(&self, work: impl FnOnce() -> T) -> T {
        thread::scope(|scope| {
            if Term::stderr().is_term()
                && std::env::var_os("TERM").is_none_or(|kind| kind != "dumb")
            {
                // The results matter, and this line does not.
                scope.spawn(|| drop(self.animate(&Term::buffered_stderr())));
            }
            let _done = Done(self);
            work()
        })
    }

    fn animate(&self, term: &Term) -> std::io::Result<()> {
        let began = Instant::now();
        for frame in FRAMES.iter().cycle() {
            let all = self.awaited.wait(Some(Instant::now() + FRAME_TIME), Vec::is_empty).clone();
            term.clear_line()?;
            let names: Vec<_> = all.iter().flatten().map(String::as_str).collect();
            if names.is_empty() {
                break;
            }
            let (done, total, seconds) =
                (all.len() - names.len(), all.len(), began.elapsed().as_secs());
            let line =
                format!("{frame} {done}/{total}, {seconds} s, waiting for {}", names.join(", "));
            term.write_str(&truncate_str(
                &line,
                usize::from(term.size().1).saturating_sub(1).max(2),
                "…",
            ))?;
            term.flush()?;
        }
        term.flush()
    }
}

/// Ends the animation even if the work panics.
struct Done<'a>(&'a Progress);

impl Drop for Done<'_> {
    fn drop(&mut self) {
        self.0.awaited.change(Vec::clear);
    }
}
