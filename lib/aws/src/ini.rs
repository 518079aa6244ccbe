//! The syntax of `~/.aws/config` and `~/.aws/credentials`.

use std::collections::BTreeMap;

/// A section's settings, under lowercase keys. A nested one is `parent.key`.
pub type Settings = BTreeMap<String, String>;
/// Each section with its header's text, in order.
pub type Sections = Vec<(String, Settings)>;

/// Fails with the number of a line with a broken header, whose settings would otherwise fall to
/// the profile above it.
pub fn parse(text: &str) -> Result<Sections, usize> {
    let mut sections: Sections = Vec::new();
    // The last setting that was not nested, and its indentation.
    let mut parent: Option<(String, usize)> = None;
    for (index, line) in text.lines().flat_map(|line| line.split('\r')).enumerate() {
        let line = line.trim_start_matches('\u{feff}');
        let content = line.trim();
        if content.is_empty() || content.starts_with(['#', ';']) {
            continue;
        }
        if let Some(header) = content.strip_prefix('[') {
            let (name, _) = header.split_once(']').ok_or(index + 1)?;
            sections.push((name.trim().to_owned(), Settings::new()));
            parent = None;
            continue;
        }
        let Some((_, settings)) = sections.last_mut() else { continue };
        let indent = line.len() - line.trim_start().len();
        let above = parent.as_ref().filter(|(_, depth)| indent > *depth).map(|(key, _)| key);
        match (property(content), above) {
            (Some((key, value)), Some(above)) if settings[above].is_empty() => {
                settings.insert(format!("{above}.{key}"), value);
            }
            (Some((key, value)), _) => {
                settings.insert(key.clone(), value);
                parent = Some((key, indent));
            }
            (None, Some(above)) => {
                let value = settings.entry(above.clone()).or_default();
                value.push_str(if value.is_empty() { "" } else { " " });
                value.push_str(uncommented(content));
            }
            (None, None) => {}
        }
    }
    Ok(sections)
}

/// `None` for a line that can only continue a value, such as `--url=x` after a command.
fn property(line: &str) -> Option<(String, String)> {
    let (key, value) = line.split_once(['=', ':'])?;
    let key = key.trim();
    (!key.starts_with('-') && !key.contains(' '))
        .then(|| (key.to_ascii_lowercase(), unquoted(uncommented(value)).to_owned()))
}

/// In a value, a comment starts only after a blank and outside quotes.
fn uncommented(value: &str) -> &str {
    let (mut quote, mut after_blank) = (None, false);
    for (at, c) in value.char_indices() {
        match (c, quote) {
            ('#' | ';', None) if after_blank => return value[..at].trim(),
            ('"' | '\'', None) => quote = Some(c),
            _ if quote == Some(c) => quote = None,
            _ => {}
        }
        after_blank = c.is_whitespace();
    }
    value.trim()
}

/// Strips quotes around the whole text, but not those of `"a program" "an argument"`.
pub fn unquoted(text: &str) -> &str {
    let inside = |quote: char| {
        text.strip_prefix(quote)?.strip_suffix(quote).filter(|inside| !inside.contains(quote))
    };
    inside('"').or_else(|| inside('\'')).unwrap_or(text)
}

#[cfg(test)]
mod tests {
    use testkit::Rng;

    use super::*;

    #[test]
    fn values() {
        for (lines, key, value) in [
            ("k = a=b:c", "k", "a=b:c"),
            ("k = https://x/start#/ # note", "k", "https://x/start#/"),
            ("k = \"a b\" \"c #d\" ; note", "k", "\"a b\" \"c #d\""),
            ("k = 1\nk = 2", "k", "2"),
            ("k = run\n  --url=x\n  more", "k", "run --url=x more"),
            ("k =\n  value", "k", "value"),
            ("sts =\n  endpoint_url = x\nk = 1", "sts.endpoint_url", "x"),
            ("  empty =\n  k = 1", "k", "1"),
            ("other = 1\n  k = 2", "k", "2"),
        ] {
            assert_eq!(parse(&format!("[s]\n{lines}")).unwrap()[0].1[key], value, "{lines}");
        }
    }

    #[test]
    fn a_broken_header_is_refused() {
        assert_eq!(parse("[a]\r\nk = 1\r\n[b\r\nk = 2"), Err(3));
    }

    #[test]
    fn layout_never_changes_the_meaning() {
        let mut rng = Rng(4);
        let blanks = ["", " ", "\t", "  "];
        for _ in 0..2000 {
            let newline = *rng.pick(&["\n", "\r\n", "\r"]);
            let mut text = rng.pick(&["", "\u{feff}"]).to_string();
            let mut line = |rng: &mut Rng, content: String| {
                let (indent, note) = (rng.pick(&blanks), rng.pick(&["", " ", " # [x]", "\t; k=v"]));
                let filler = rng.pick(&["", "  ", "# k = v", "  ; [other]"]);
                text += &format!("{indent}{content}{note}{newline}{filler}{newline}");
            };
            let mut expected = Vec::new();
            for section in 0..rng.below(4) {
                let (name, pad) = (format!("profile p{section}"), rng.pick(&blanks));
                line(&mut rng, format!("[{pad}{name}{pad}]"));
                let mut settings = Settings::new();
                for _ in 0..rng.below(5) {
                    let key = *rng.pick(&["region", "Role_Arn", "AWS_SESSION_TOKEN"]);
                    let value =
                        format!("v{}", rng.text(&["=", ":", "/+", "x#", "x;", " é", "]"], 6));
                    let (separator, quote) = (rng.pick(&["=", ":"]), rng.pick(&["", "\"", "'"]));
                    line(&mut rng, format!("{key}{pad}{separator}{pad}{quote}{value}{quote}"));
                    settings.insert(key.to_ascii_lowercase(), value);
                }
                expected.push((name, settings));
            }
            assert_eq!(parse(&text), Ok(expected), "{text:?}");
        }
    }

    #[test]
    fn any_text_parses_or_names_one_of_its_lines() {
        let mut rng = Rng(8);
        let pieces =
            ["[", "]", "=", ":", " ", "\n", "\n ", "\r", "#", "\"", "'", "k", "é", "\u{a0}"];
        for _ in 0..20_000 {
            let text = rng.text(&pieces, 24);
            if let Err(line) = parse(&text) {
                assert!(line <= text.split(['\n', '\r']).count(), "{text:?}");
            }
        }
    }
}
