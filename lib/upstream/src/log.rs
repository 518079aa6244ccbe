//! What a server says beside the protocol, on its way into our log.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use mcp::sync::Lock;

use crate::options::Options;

const MAX_LINES_A_SECOND: usize = 500;
const MAX_LINE_CHARS: usize = 2000;
const KEPT_LINES: usize = 40;
const QUOTE_HEADING: &str = "\nits last lines were:\n";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stream {
    Stdout,
    Stderr,
}

#[derive(Default)]
pub struct Log {
    exit_status: Mutex<Option<String>>,
    last_lines: Mutex<VecDeque<(Stream, String)>>,
    /// When the present second began, and how many lines it has seen.
    rate: Mutex<Option<(Instant, usize)>>,
}

impl Log {
    /// Returns the line as it was logged: plain, masked and clipped.
    pub fn write(&self, options: &Options, remark: &str, line: &str) -> String {
        let line: String =
            options.masked(&without_colours(line)).chars().take(MAX_LINE_CHARS).collect();
        let more = match self.count_line() {
            _ if options.quiet => return line,
            ..MAX_LINES_A_SECOND => "",
            MAX_LINES_A_SECOND => " (the rest of this second's lines are left out)",
            _ => return line,
        };
        mcp::log::line(&options.name, format_args!("{remark}{line}{more}"));
        line
    }

    /// Also keeps the line, to explain a failure with.
    pub fn record(&self, options: &Options, stream: Stream, line: &[u8]) -> String {
        let remark = if stream == Stream::Stdout { "not MCP, skipped: " } else { "" };
        let line = self.write(options, remark, &String::from_utf8_lossy(line));
        let mut last_lines = self.last_lines.locked();
        if last_lines.len() == KEPT_LINES {
            last_lines.pop_front();
        }
        last_lines.push_back((stream, line.clone()));
        line
    }

    /// One start may take a second child, whose death is not the first one's.
    pub fn begin_child(&self) {
        self.exit_status.locked().take();
        self.last_lines.locked().clear();
    }

    pub fn note_exit(&self, status: &str) {
        *self.exit_status.locked() = Some(status.to_owned());
    }

    pub fn last_stderr(&self) -> Vec<String> {
        let last_lines = self.last_lines.locked();
        let of_stderr = last_lines.iter().filter(|(stream, _)| *stream == Stream::Stderr);
        of_stderr.map(|(_, line)| line.clone()).collect()
    }

    /// Lines to follow a failure's own, or nothing.
    pub fn quote(&self) -> String {
        let lines: Vec<_> = self.last_lines.locked().iter().map(|(_, it)| it.clone()).collect();
        match lines.join("\n") {
            quote if quote.is_empty() => quote,
            quote => format!("{QUOTE_HEADING}{quote}"),
        }
    }

    /// How a child has ended, once it has.
    pub fn death(&self) -> Option<String> {
        let status = self.exit_status.locked().clone()?;
        Some(self.death_by(&status))
    }

    pub fn death_by(&self, status: &str) -> String {
        format!("the server has stopped ({status}){}", self.quote())
    }

    fn count_line(&self) -> usize {
        let mut rate = self.rate.locked();
        rate.take_if(|(start, _)| start.elapsed() >= Duration::from_secs(1));
        let (_, count) = rate.get_or_insert_with(|| (Instant::now(), 0));
        *count += 1;
        *count
    }
}

/// A failure's message without what it quotes: a child's last lines, or the `("reason")` of an HTTP
/// reply. Either may repeat a call's arguments.
pub fn without_quotes(message: &str) -> String {
    let message = message.split_once(QUOTE_HEADING).map_or(message, |(own, _)| own);
    match message.split_once(" (\"").and_then(|(own, rest)| Some((own, rest.rsplit_once("\")")?.1)))
    {
        Some((before, after)) => format!("{before}{after}"),
        None => message.to_owned(),
    }
}

/// Drops the terminal's control sequences: `ESC [`, up to a letter.
fn without_colours(line: &str) -> String {
    let mut parts = line.split("\x1b[");
    let mut plain = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        plain += part.split_once(|it: char| it.is_ascii_alphabetic()).map_or("", |(_, rest)| rest);
    }
    plain
}
