//! The history's files. Each holds a day's lines, or a megabyte of them, and is only appended to.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::Time;

/// A writer moves on from a segment of this size.
pub const FULL_BYTES: u64 = 1_000_000;

/// It may not exist yet.
pub fn folder() -> io::Result<PathBuf> {
    Ok(config::paths::state_dir()?.join("activity"))
}

/// Stderr has segments and room of its own, so that no flood of it pushes out a call.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stream {
    Events,
    Stderr,
}

impl Stream {
    pub const ALL: [Stream; 2] = [Stream::Events, Stream::Stderr];

    fn name(self) -> &'static str {
        ["events", "stderr"][self as usize]
    }

    /// With the two segments that are being filled and the summary, this stays under 50 MB.
    fn room(self) -> u64 {
        [38 * FULL_BYTES, 9 * FULL_BYTES][self as usize]
    }

    pub fn path(self, folder: &Path, day: u64, number: u64) -> PathBuf {
        folder.join(format!("{}-{day}-{number}.jsonl", self.name()))
    }

    /// The oldest first. One that is deleted meanwhile is left out.
    pub fn segments(self, folder: &Path) -> io::Result<Vec<Segment>> {
        let entries = match fs::read_dir(folder) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries.map_err(config::files::failed("read", folder))?,
        };
        let mut segments: Vec<_> = entries.filter_map(|entry| self.segment(entry.ok()?)).collect();
        segments.sort_by_key(|segment| (segment.day, segment.number));
        Ok(segments)
    }

    fn segment(self, entry: fs::DirEntry) -> Option<Segment> {
        let name = entry.file_name().into_string().ok()?;
        let place = name.strip_prefix(self.name())?.strip_prefix('-')?.strip_suffix(".jsonl")?;
        let (day, number) = place.split_once('-')?;
        let metadata = entry.metadata().ok()?;
        Some(Segment {
            day: day.parse().ok()?,
            number: number.parse().ok()?,
            bytes: metadata.len(),
            last_written: metadata.modified().ok()?.into(),
            path: entry.path(),
            name,
        })
    }

    /// Deletes the segments that are too old, or for which there is no room.
    pub fn prune(self, folder: &Path) -> io::Result<()> {
        let (oldest_kept, mut bytes) = (Time::oldest_kept(), 0);
        for segment in self.segments(folder)?.iter().rev() {
            bytes += segment.bytes;
            if bytes > self.room() || segment.last_written < oldest_kept {
                fs::remove_file(&segment.path)?;
            }
        }
        Ok(())
    }
}

pub struct Segment {
    pub day: u64,
    /// Counts from 0 each day.
    pub number: u64,
    pub bytes: u64,
    pub last_written: Time,
    name: String,
    path: PathBuf,
}

/// How far each segment has been read. A slow writer may still add to one that is full.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Cursor(BTreeMap<String, u64>);

impl Cursor {
    /// The whole lines that are new since the last time.
    pub fn read(&mut self, segment: &Segment) -> io::Result<String> {
        let offset = self.0.entry(segment.name.clone()).or_default();
        if *offset == segment.bytes {
            return Ok(String::new());
        }
        let mut bytes = match read_from(&segment.path, offset) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(String::new()),
            bytes => bytes.map_err(config::files::failed("read", &segment.path))?,
        };
        bytes.truncate(bytes.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1));
        *offset += bytes.len() as u64;
        // A torn line may end within a character.
        Ok(String::from_utf8(bytes)
            .unwrap_or_else(|torn| String::from_utf8_lossy(torn.as_bytes()).into_owned()))
    }

    pub fn skip(&mut self, segment: &Segment) {
        self.0.insert(segment.name.clone(), segment.bytes);
    }

    pub fn forget_all_but(&mut self, segments: &[Segment]) {
        self.0.retain(|name, _| segments.iter().any(|segment| segment.name == *name));
    }
}

/// Starts over if the user has emptied the file.
fn read_from(path: &Path, offset: &mut u64) -> io::Result<Vec<u8>> {
    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
    if file.metadata()?.len() < *offset {
        *offset = 0;
    }
    file.seek(SeekFrom::Start(*offset))?;
    file.read_to_end(&mut bytes)?;
    Ok(bytes)
}
