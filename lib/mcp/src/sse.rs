//! Server-sent events.

use std::io::{self, BufRead};
use std::time::Duration;

use crate::MAX_MESSAGE_BYTES;

pub const CONTENT_TYPE: &str = "text/event-stream";

/// One event whose data is a single line.
pub fn frame(name: &str, data: &[u8]) -> Vec<u8> {
    [b"event: ", name.as_bytes(), b"\ndata: ", data, b"\n\n"].concat()
}

#[derive(Debug, Default, PartialEq)]
pub struct Event {
    /// Empty means `message`.
    pub name: String,
    pub data: Vec<u8>,
}

impl Event {
    pub fn is_message(&self) -> bool {
        matches!(&*self.name, "" | "message")
    }
}

/// How to go on after a stream has ended.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Resume {
    pub last_id: Option<String>,
    pub retry: Option<Duration>,
}

pub struct Reader<R> {
    pub input: R,
    after_carriage_return: bool,
    pub resume: Resume,
}

impl<R: BufRead> Reader<R> {
    pub fn new(input: R) -> Reader<R> {
        Reader { input, after_carriage_return: false, resume: Resume::default() }
    }

    /// The next event that has data; `None` at the end of the stream.
    pub fn next_event(&mut self) -> io::Result<Option<Event>> {
        let (mut event, mut id) = (Event::default(), None);
        while let Some(line) = self.line(MAX_MESSAGE_BYTES.saturating_sub(event.data.len()))? {
            let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line);
            let (field, value) = match line.iter().position(|&byte| byte == b':') {
                Some(colon) => (&line[..colon], &line[colon + 1..]),
                None => (line, &[][..]),
            };
            let value = value.strip_prefix(b" ").unwrap_or(value);
            let text = || String::from_utf8_lossy(value).into_owned();
            match field {
                b"data" => {
                    event.data.reserve(value.len() + 1);
                    event.data.extend_from_slice(value);
                    event.data.push(b'\n');
                }
                b"event" => event.name = text(),
                b"id" => id = Some(text()),
                b"retry" => {
                    self.resume.retry =
                        text().parse().map(Duration::from_millis).ok().or(self.resume.retry)
                }
                b"" if line.is_empty() => {
                    // An id counts only once its event is whole, or resuming would skip that event.
                    self.resume.last_id =
                        id.take().or(self.resume.last_id.take()).filter(|id| !id.is_empty());
                    event.data.pop();
                    if !event.data.is_empty() {
                        return Ok(Some(event));
                    }
                    event.name.clear();
                }
                _ => {}
            }
        }
        Ok(None)
    }

    /// A line ends at CR, LF or CRLF. Looking ahead after a CR would wait for the next event.
    fn line(&mut self, limit: usize) -> io::Result<Option<Vec<u8>>> {
        let mut line = Vec::new();
        loop {
            let buffer = self.input.fill_buf()?;
            let Some(&first) = buffer.first() else { return Ok(None) };
            if std::mem::take(&mut self.after_carriage_return) && first == b'\n' {
                self.input.consume(1);
                continue;
            }
            let end = line_end(buffer);
            let length = end.unwrap_or(buffer.len());
            line.extend_from_slice(&buffer[..length]);
            self.after_carriage_return = buffer.get(length) == Some(&b'\r');
            self.input.consume(length + usize::from(end.is_some()));
            if line.len() > limit {
                return Err(io::Error::other(crate::Error::too_large()));
            }
            if end.is_some() {
                return Ok(Some(line));
            }
        }
    }
}

/// Skips whole blocks first, in a form that the compiler vectorizes.
fn line_end(bytes: &[u8]) -> Option<usize> {
    const BLOCK: usize = 64;
    let ends_line = |byte: &u8| (*byte == b'\n') | (*byte == b'\r');
    let block = bytes
        .chunks(BLOCK)
        .position(|block| block.iter().fold(false, |found, byte| found | ends_line(byte)))?;
    bytes[block * BLOCK..].iter().position(ends_line).map(|offset| block * BLOCK + offset)
}
