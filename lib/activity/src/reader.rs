//! Gives the history back, in the order of time.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use crate::segments::{self, Cursor, Segment, Stream};
use crate::{Event, Time};

/// Stderr has its own pipe, so a line may arrive a moment after the reply that it explains. File
/// times lag the clock by less than this, too.
const SLACK: Duration = Duration::from_millis(100);
const QUOTED_LINES: usize = 20;

#[derive(Clone, Default)]
pub struct Filter {
    pub server: Option<String>,
    pub agent: Option<String>,
    pub since: Time,
    pub only_failures: bool,
    pub without_stderr: bool,
}

/// Each of its methods goes on from where the last has stopped.
pub struct Reader {
    folder: PathBuf,
    streams: &'static [Stream],
    since: Time,
    /// What a line must hold. Searching for them is many times as fast as parsing.
    needles: Vec<String>,
    cursors: [Cursor; 2],
}

impl Reader {
    pub fn new(filter: &Filter) -> io::Result<Reader> {
        let field = |key, value: &Option<String>| {
            Some(format!("\"{key}\":{}", mcp::raw(value.as_ref()?).get()))
        };
        let failure = filter.only_failures.then(|| "\"cause\":".to_owned());
        let needles = [field("server", &filter.server), field("agent", &filter.agent), failure];
        Ok(Reader {
            folder: segments::folder()?,
            streams: match filter.only_failures || filter.without_stderr {
                true => &[Stream::Events],
                false => &Stream::ALL,
            },
            since: filter.since.max(Time::oldest_kept()),
            needles: needles.into_iter().flatten().collect(),
            cursors: Default::default(),
        })
    }

    /// The last `count` events. It reads backward, and no further than it must.
    pub fn last(&mut self, count: usize) -> io::Result<Vec<Event<'static>>> {
        let mut events = Vec::new();
        for &stream in self.streams {
            let limit = events.len().saturating_add(count);
            for segment in self.segments(stream)?.iter().rev() {
                if events.len() == limit {
                    self.cursors[stream as usize].skip(segment);
                    continue;
                }
                let lines = self.cursors[stream as usize].read(segment)?;
                let room = limit - events.len();
                events.extend(self.matching(&lines).rev().take(room));
            }
        }
        events.reverse();
        events.sort_by_key(|event| event.time);
        Ok(events.split_off(events.len().saturating_sub(count)))
    }

    /// Every event that is new, with one segment of each stream in memory at a time.
    pub fn each<E: From<io::Error>>(
        &mut self,
        mut take: impl FnMut(Event<'static>) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut queues = Vec::new();
        for &stream in self.streams {
            queues.push((stream, self.segments(stream)?.into_iter(), Vec::new()));
        }
        loop {
            for (stream, segments, events) in &mut queues {
                while events.is_empty()
                    && let Some(segment) = segments.next()
                {
                    let lines = self.cursors[*stream as usize].read(&segment)?;
                    events.extend(self.matching(&lines));
                    events.sort_by_key(|event| event.time);
                    events.reverse();
                }
            }
            let heads =
                queues.iter_mut().filter_map(|(.., events)| Some((events.last()?.time, events)));
            match heads.min_by_key(|(time, _)| *time).and_then(|(_, events)| events.pop()) {
                Some(event) => take(event)?,
                None => return Ok(()),
            }
        }
    }

    fn segments(&mut self, stream: Stream) -> io::Result<Vec<Segment>> {
        let mut segments = stream.segments(&self.folder)?;
        segments.retain(|segment| segment.last_written >= self.since.minus(SLACK));
        self.cursors[stream as usize].forget_all_but(&segments);
        Ok(segments)
    }

    fn matching(&self, lines: &str) -> impl DoubleEndedIterator<Item = Event<'static>> {
        let holds_all = |text: &str| self.needles.iter().all(|needle| text.contains(needle));
        let lines = if holds_all(lines) { lines } else { "" };
        let candidates = lines.lines().map(Event::without_fragment).filter(move |it| holds_all(it));
        candidates.filter_map(Event::parse).filter(|event| event.time >= self.since)
    }
}

/// Gives each of these failures that has no stderr the last lines that its server wrote during it.
pub fn add_stderr<'a>(failures: impl Iterator<Item = &'a mut Event<'static>>) -> io::Result<()> {
    let mut failures: Vec<_> = failures.filter(|failure| failure.stderr.is_empty()).collect();
    let Some(since) = failures.iter().map(|failure| failure.began()).min() else { return Ok(()) };
    let mut reader = Reader::new(&Filter { since, ..Filter::default() })?;
    let mut previous_end = Time::default();
    for segment in reader.segments(Stream::Stderr)? {
        let overlaps = |failure: &&mut Event| {
            failure.time >= previous_end.minus(SLACK)
                && failure.began().minus(SLACK) <= segment.last_written
        };
        if failures.iter().any(overlaps) {
            let lines = Cursor::default().read(&segment)?;
            reader.matching(&lines).for_each(|line| quote(&line, &mut failures));
        }
        previous_end = segment.last_written;
    }
    Ok(())
}

fn quote(line: &Event, failures: &mut [&mut Event<'static>]) {
    for failure in failures {
        let is_during = line.time >= failure.began() && line.time.minus(SLACK) <= failure.time;
        if is_during && line.server == failure.server && line.project == failure.project {
            if failure.stderr.len() == QUOTED_LINES {
                failure.stderr.remove(0);
            }
            failure.stderr.extend(line.text.as_deref().map(str::to_owned));
        }
    }
}
