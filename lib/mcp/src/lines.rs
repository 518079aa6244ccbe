//! Stdio framing: one message a line.

use std::io::{self, BufRead, Read};

#[derive(Debug, PartialEq)]
pub enum Line {
    Whole(Vec<u8>),
    /// The start of a line that passed the limit. The rest is skipped.
    Cut(Vec<u8>),
}

/// The next line that is not blank, without its ending; `None` at the end of input.
pub fn read(input: &mut impl BufRead, limit: usize) -> io::Result<Option<Line>> {
    loop {
        let mut line = Vec::new();
        if input.by_ref().take(limit as u64 + 1).read_until(b'\n', &mut line)? == 0 {
            return Ok(None);
        }
        if line.len() > limit && !line.ends_with(b"\n") {
            input.skip_until(b'\n')?;
            return Ok(Some(Line::Cut(line)));
        }
        line.truncate(line.trim_ascii_end().len());
        if !line.is_empty() && line != "\u{feff}".as_bytes() {
            return Ok(Some(Line::Whole(line)));
        }
    }
}

pub fn frame(mut json: Vec<u8>) -> Vec<u8> {
    json.push(b'\n');
    json
}
