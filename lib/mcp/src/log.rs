//! Diagnostics for people. They go to stderr, since stdout may belong to the protocol.

use std::fmt::Display;
use std::io::Write;

/// Writes `source: text` as one line. Control characters are defused, since the text may come from
/// a server. A closed stderr is no reason to stop serving.
pub fn line(source: &str, text: impl Display) {
    let mut line = format!("{source}: {text}").replace(|c: char| c.is_control() && c != '\t', " ");
    line.push('\n');
    let _ = std::io::stderr().write_all(line.as_bytes());
}
