//! Printing what servers say, so that none of it can steer a terminal.

use dialoguer::console::{Alignment, Term, measure_text_width, pad_str, style};

/// Spells out every control character but tabs and line ends.
pub fn text(text: &str) -> String {
    let lines = text.split("\r\n").map(|line| spelled(line, |c| !matches!(c, '\n' | '\t')));
    lines.collect::<Vec<_>>().join("\r\n")
}

/// For a name or a cell, which must keep to its line too.
pub fn word(word: &str) -> String {
    spelled(word, |_| true)
}

/// The same value on one line. JSON lets the controls above ASCII's first 32 stand bare in a string.
pub fn json(json: &str) -> String {
    spelled(&json.replace(['\t', '\r', '\n'], " "), |_| true) + "\n"
}

fn spelled(text: &str, applies: fn(char) -> bool) -> String {
    let mut spelled = String::with_capacity(text.len());
    for c in text.chars() {
        match c.is_control() && applies(c) {
            true => spelled += &format!("\\u{:04x}", c as u32),
            false => spelled.push(c),
        }
    }
    spelled
}

/// A server's lines under a margin, folded to the terminal's width if there is one.
pub fn indented(lines: &str, margin: usize) -> String {
    let width = Term::stdout().size_checked().map_or(usize::MAX, |(_, columns)| columns.into());
    let room = width.saturating_sub(margin).max(20);
    let mut block = String::new();
    for mut line in text(lines).lines() {
        while let Some((limit, _)) = line.char_indices().nth(room) {
            let Some(space) = line[..limit].rfind(' ').filter(|at| !line[..*at].trim().is_empty())
            else {
                break;
            };
            block += &format!("{:margin$}{}\n", "", &line[..space]);
            line = &line[space + 1..];
        }
        block += format!("{:margin$}{line}", "").trim_end();
        block.push('\n');
    }
    block
}

/// Each row has its cells, and the notes that stand below it.
pub fn table<const COLUMNS: usize>(
    headings: [&str; COLUMNS],
    first_numeric_column: usize,
    rows: impl Iterator<Item = ([String; COLUMNS], Vec<String>)>,
) -> String {
    let headings = (headings.map(|heading| style(heading).dim().to_string()), Vec::new());
    let rows: Vec<_> = [headings].into_iter().chain(rows).collect();
    let widths: [usize; COLUMNS] = std::array::from_fn(|column| {
        rows.iter().map(|(cells, _)| measure_text_width(&cells[column])).max().unwrap_or(0)
    });
    let mut table = String::new();
    for (cells, notes) in &rows {
        let padded = cells.iter().zip(widths).enumerate().map(|(column, (cell, width))| {
            let side =
                if column < first_numeric_column { Alignment::Left } else { Alignment::Right };
            pad_str(cell, width, side, None)
        });
        table += padded.collect::<Vec<_>>().join("  ").trim_end();
        table.push('\n');
        table.extend(notes.iter().map(|note| indented(note, 4)));
    }
    table
}

pub fn duration(ms: f64) -> String {
    match ms {
        ..9.95 => format!("{ms:.1} ms"),
        ..999.5 => format!("{ms:.0} ms"),
        _ => format!("{:.1} s", ms / 1e3),
    }
}

pub fn size(bytes: usize) -> String {
    match bytes {
        ..1000 => format!("{bytes} B"),
        1000..999_950 => format!("{:.1} kB", bytes as f64 / 1e3),
        _ => format!("{:.1} MB", bytes as f64 / 1e6),
    }
}
