//! The marks and line ends that editors leave in a text file.

pub const BOM: &str = "\u{feff}";

/// The byte order mark, if there is one, and the rest.
pub fn split_bom(text: &str) -> (&'static str, &str) {
    text.strip_prefix(BOM).map_or(("", text), |rest| (BOM, rest))
}

/// The line end that `text` uses.
pub fn newline(text: &str) -> &'static str {
    let crlf = text.split_once('\n').is_some_and(|(line, _)| line.ends_with('\r'));
    if crlf { "\r\n" } else { "\n" }
}
