//! Counts the history.
//!
//! The counts are saved whenever a segment is begun, with how far they reach. So a reader has about
//! one segment left to count, and a busy server that pushes out old lines does not erase their counts.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::path::Path;
use std::sync::{LazyLock, Mutex};

use mcp::sync::Lock;
use serde::{Deserialize, Serialize};

use crate::segments::{self, Cursor, Stream};
use crate::{Event, ServerId, Time, Usage, sys};

const FILE: &str = "summary-1.json";
const RECENT_FAILURES: usize = 20;

/// What this process could not write, or was told not to.
static UNWRITTEN: LazyLock<Mutex<Summary>> = LazyLock::new(Mutex::default);

#[derive(Default, Serialize, Deserialize)]
pub struct Summary {
    /// The time of the first event ever.
    pub began: Option<Time>,
    counted: Cursor,
    servers: Vec<(ServerId, Usage)>,
    /// Of all servers, the latest last.
    pub recent_failures: VecDeque<Event<'static>>,
}

impl Summary {
    /// Of all processes, up to this moment.
    pub fn read() -> io::Result<Summary> {
        Ok(Summary::of(&segments::folder()?)?.with_unwritten())
    }

    /// Adds the events of this process that are not in the history.
    pub fn with_unwritten(mut self) -> Summary {
        let unwritten = UNWRITTEN.locked();
        self.servers.extend(unwritten.servers.iter().cloned());
        self.recent_failures.extend(unwritten.recent_failures.iter().cloned());
        self
    }

    pub fn servers(&self) -> impl Iterator<Item = &ServerId> {
        self.servers.iter().map(|(id, _)| id)
    }

    /// The sum over the servers that are wanted.
    pub fn usage(&self, is_wanted: impl Fn(&ServerId) -> bool) -> Usage {
        let mut sum = Usage::default();
        self.servers.iter().filter(|(id, _)| is_wanted(id)).for_each(|(_, usage)| sum.merge(usage));
        sum
    }

    fn of(folder: &Path) -> io::Result<Summary> {
        // Without a sound file, all segments are counted again.
        let saved = std::fs::read_to_string(folder.join(FILE)).unwrap_or_default();
        let mut summary: Summary = serde_json::from_str(&saved).unwrap_or_default();
        let segments = Stream::Events.segments(folder)?;
        summary.counted.forget_all_but(&segments);
        for segment in &segments {
            let lines = summary.counted.read(segment)?;
            lines.lines().filter_map(Event::parse).for_each(|event| summary.count(&event));
        }
        summary.forget_before(Time::oldest_kept());
        Ok(summary)
    }

    fn count(&mut self, event: &Event) {
        self.began.get_or_insert(event.time);
        let known = self.servers.iter().position(|(id, _)| event.is_about(id));
        let at = known.unwrap_or_else(|| {
            self.servers.push((event.server_id(), Usage::default()));
            self.servers.len() - 1
        });
        self.servers[at].1.count(event);
        if let Some(failure) = event.cause.as_ref().and_then(|_| event.owned()) {
            if self.recent_failures.len() >= RECENT_FAILURES {
                self.recent_failures.pop_front();
            }
            self.recent_failures.push_back(Event { stderr: Vec::new(), ..failure.clone() });
            self.servers[at].1.note_failure(failure);
        }
    }

    fn forget_before(&mut self, time: Time) {
        self.servers.retain(|(_, usage)| usage.last_event >= time);
        self.servers.iter_mut().for_each(|(_, usage)| usage.forget_before(time));
        self.recent_failures.retain(|failure| failure.time >= time);
    }
}

pub fn count_unwritten(event: &Event) {
    UNWRITTEN.locked().count(event);
}

/// The caller keeps other savers out. A call is waiting, so nothing is synced to the disk.
pub fn save(folder: &Path) -> io::Result<()> {
    let json = serde_json::to_vec(&Summary::of(folder)?)?;
    let staged = folder.join("summary.new");
    sys::private_file().create(true).write(true).truncate(true).open(&staged)?.write_all(&json)?;
    std::fs::rename(staged, folder.join(FILE))
}
