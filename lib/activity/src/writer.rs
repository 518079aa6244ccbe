//! Appends to the history.
//!
//! A line is one `write` to a file that is open for appending, which the system keeps in one piece.
//! So writers need no lock between them, and one that is killed has nothing buffered to lose.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Once};

use mcp::sync::Lock;

use crate::segments::{self, FULL_BYTES, Stream};
use crate::{Event, Kind, Time, running, summary, sys};

static KEEPS_HISTORY: AtomicBool = AtomicBool::new(true);
/// The segment of each [`Stream`] that this process appends to.
static OPEN: [Mutex<Option<Arc<OpenSegment>>>; 2] = [const { Mutex::new(None) }; 2];

/// Follows the config's `log`. Without a history, events still count within this process.
pub fn keep_history(keeps: bool) {
    KEEPS_HISTORY.store(keeps, Relaxed);
}

pub fn keeps_history() -> bool {
    KEEPS_HISTORY.load(Relaxed)
}

pub fn record(event: &Event) {
    let stream = if event.kind == Kind::Stderr { Stream::Stderr } else { Stream::Events };
    let is_written = keeps_history() && append(stream, &event.to_line()).map_err(warn).is_ok();
    if !is_written && stream == Stream::Events {
        summary::count_unwritten(event);
    }
}

fn warn(cause: io::Error) {
    static WARNED: Once = Once::new();
    WARNED.call_once(|| mcp::log::line("wmcp", format_args!("the history has a gap: {cause}")));
}

fn append(stream: Stream, line: &[u8]) -> io::Result<()> {
    let (open, today) = (&OPEN[stream as usize], Time::now().day());
    let present = open.locked().clone();
    if let Some(segment) = present.filter(|segment| segment.is_current(today)) {
        return segment.append(line);
    }
    let folder = prepare_folder()?;
    let (segment, is_new) = OpenSegment::latest(&folder, stream, today)
        .map_err(config::files::failed("write in", &folder))?;
    let written = open.locked().insert(Arc::new(segment)).append(line);
    if is_new {
        // Whoever begins the next segment tries again.
        let _ = tidy(&folder);
    }
    written
}

pub fn prepare_folder() -> io::Result<std::path::PathBuf> {
    sys::survive_size_limit();
    config::files::prepare_state_dir()?;
    let folder = segments::folder()?;
    config::files::create_private_dir(&folder)?;
    Ok(folder)
}

/// Counts what is new before it deletes what is old. Does nothing while another process is at it.
fn tidy(folder: &Path) -> io::Result<()> {
    let lock = sys::private_file().create(true).append(true).open(folder.join("lock"))?;
    lock.try_lock()?;
    let saved = summary::save(folder);
    running::sweep(folder);
    Stream::ALL.iter().try_for_each(|stream| stream.prune(folder)).and(saved)
}

struct OpenSegment {
    file: File,
    day: u64,
}

impl OpenSegment {
    /// Today's last segment, or the next if that is full. Also says whether this call has made it.
    fn latest(folder: &Path, stream: Stream, day: u64) -> io::Result<(OpenSegment, bool)> {
        let last = stream.segments(folder)?.into_iter().rfind(|segment| segment.day == day);
        let number = last.map_or(0, |last| last.number + u64::from(last.bytes >= FULL_BYTES));
        let path = stream.path(folder, day, number);
        let open = |is_new| {
            let file = sys::private_file().append(true).create_new(is_new).open(&path)?;
            Ok((OpenSegment { file, day }, is_new))
        };
        open(true).or_else(|error: io::Error| match error.kind() {
            ErrorKind::AlreadyExists => open(false),
            _ => Err(error),
        })
    }

    /// Other processes fill and delete segments too, so only the file itself can tell.
    fn is_current(&self, today: u64) -> bool {
        let has_room = |file: std::fs::Metadata| file.len() < FULL_BYTES && !sys::is_deleted(&file);
        self.day == today && self.file.metadata().is_ok_and(has_room)
    }

    /// Not `write_all`: the rest of a line that was cut short would land behind another's.
    fn append(&self, line: &[u8]) -> io::Result<()> {
        let is_whole = (&self.file).write(line)? == line.len();
        if is_whole { Ok(()) } else { Err(ErrorKind::StorageFull.into()) }
    }
}
