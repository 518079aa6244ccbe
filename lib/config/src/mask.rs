//! Finds known secrets in text that is about to be shown or logged.
//!
//! Programs escape a value in too many ways to list, so the text is decoded instead, and the
//! secrets are looked for in each reading of it.

use std::collections::BTreeSet;
use std::ops::Range;

use crate::secret;

/// A shorter value turns up in ordinary text by chance.
const SHORTEST: usize = 4;
/// As in JSON inside a URL, or inside more JSON.
const MOST_ENCODINGS: usize = 2;

/// Secrets in order, so that the time to find them in a text hardly grows with their number.
#[derive(Default, Clone)]
pub struct Mask(Vec<String>);

impl Mask {
    pub fn new(secrets: impl IntoIterator<Item = impl AsRef<str>>) -> Mask {
        let mut mask = Mask::including_short(secrets);
        mask.0.retain(|secret| secret.len() >= SHORTEST);
        mask
    }

    /// For a text that is known to have been made from these secrets.
    pub fn including_short(secrets: impl IntoIterator<Item = impl AsRef<str>>) -> Mask {
        let mut all = BTreeSet::new();
        for secret in secrets {
            // A secret of several lines is logged one line at a time.
            let lines = secret.as_ref().lines().map(str::trim).filter(|it| it.len() >= SHORTEST);
            all.extend(lines.chain([secret.as_ref()]).map(str::to_owned));
        }
        Mask(all.into_iter().filter(|secret| !secret.is_empty()).collect())
    }

    /// `text` with `***` for each secret, be it plain, URL-encoded or JSON-escaped.
    pub fn hide(&self, text: &str) -> String {
        replace(text, self.places(text), |_| "***".into())
    }

    /// Also hides whatever looks like a credential, for text from a file that may hold secrets
    /// which the config lacks. `label` is the key or flag that the text stands under.
    pub fn hide_suspected(
        &self,
        label: &str,
        text: &str,
        stand_in: impl FnMut(&str) -> String,
    ) -> String {
        let mut places = self.places(text);
        places.extend(secret::suspect(label, text).into_iter().map(|found| found.range));
        replace(text, places, stand_in)
    }

    fn places(&self, text: &str) -> Vec<Range<usize>> {
        if self.0.is_empty() { Vec::new() } else { self.find(text.as_bytes(), MOST_ENCODINGS) }
    }

    fn find(&self, text: &[u8], encodings: usize) -> Vec<Range<usize>> {
        let starting = |at| Some(at..at + self.longest_at_start(&text[at..])?);
        let mut places = Vec::from_iter((0..text.len()).filter_map(starting));
        for (marks, escape) in ENCODINGS.iter().filter(|_| encodings > 0) {
            if text.iter().any(|byte| marks.contains(byte)) {
                let (plain, offsets) = decode(text, *escape);
                let found = self.find(&plain, encodings - 1).into_iter();
                places.extend(found.map(|place| offsets[place.start]..offsets[place.end]));
            }
        }
        places
    }

    fn longest_at_start(&self, mut text: &[u8]) -> Option<usize> {
        while !text.is_empty() {
            let below = self.0[..self.0.partition_point(|it| it.as_bytes() <= text)].last()?;
            let shared = below.bytes().zip(text).take_while(|(a, b)| a == *b).count();
            if shared == below.len() {
                return Some(shared);
            }
            text = &text[..shared];
        }
        None
    }
}

/// Places that overlap become one.
fn replace(
    text: &str,
    mut places: Vec<Range<usize>>,
    mut stand_in: impl FnMut(&str) -> String,
) -> String {
    places.sort_by_key(|place| (place.start, std::cmp::Reverse(place.end)));
    let (mut hidden, mut done) = (String::new(), 0);
    for Range { start, end } in places {
        if start >= done {
            hidden += &text[done..start];
            hidden += &stand_in(&text[start..end]);
        }
        done = done.max(end);
    }
    hidden + &text[done..]
}

/// If the text starts with an escape, writes what that stands for, and gives its length.
type Escape = fn(&[u8], &mut Vec<u8>) -> Option<usize>;

/// Each with the bytes without which it changes nothing.
const ENCODINGS: [(&[u8], Escape); 3] = [(b"%", percent), (b"+", form), (b"\\", backslash)];

/// The decoded bytes, and where in `text` each of them began, and the text ends.
fn decode(text: &[u8], escape: Escape) -> (Vec<u8>, Vec<usize>) {
    let (mut plain, mut offsets, mut at) = (Vec::new(), Vec::new(), 0);
    while at < text.len() {
        let length = escape(&text[at..], &mut plain).unwrap_or_else(|| {
            plain.push(text[at]);
            1
        });
        offsets.resize(plain.len(), at);
        at += length;
    }
    offsets.push(at);
    (plain, offsets)
}

fn percent(text: &[u8], plain: &mut Vec<u8>) -> Option<usize> {
    plain.push(hex(text.strip_prefix(b"%")?.get(..2)?)? as u8);
    Some(3)
}

fn form(text: &[u8], plain: &mut Vec<u8>) -> Option<usize> {
    if text[0] != b'+' {
        return percent(text, plain);
    }
    plain.push(b' ');
    Some(1)
}

/// JSON's escapes, and those of quotes and `$` in other languages.
fn backslash(text: &[u8], plain: &mut Vec<u8>) -> Option<usize> {
    let unit = |at: usize| hex(text.get(at..at + 6)?.strip_prefix(br"\u")?);
    let (c, length) = match *text.strip_prefix(b"\\")?.first()? {
        b'u' => {
            let c = char::decode_utf16([unit(0)?].into_iter().chain(unit(6))).next()?.ok()?;
            (c, 6 * c.len_utf16())
        }
        b'n' => ('\n', 2),
        b'r' => ('\r', 2),
        b't' => ('\t', 2),
        byte if byte.is_ascii_punctuation() => (byte.into(), 2),
        _ => return None,
    };
    plain.extend(c.encode_utf8(&mut [0; 4]).bytes());
    Some(length)
}

fn hex(digits: &[u8]) -> Option<u16> {
    let digit = |byte: &u8| Some(char::from(*byte).to_digit(16)? as u16);
    digits.iter().try_fold(0, |number, byte| Some(number << 4 | digit(byte)?))
}

#[cfg(test)]
mod tests {
    use super::Mask;

    #[test]
    fn a_secret_is_hidden_in_every_spelling() {
        let secrets = ["p@ss/w+rd", "a b\"c\\é😀", "100%41\"", "line one\nline two", "abc", "g$é!"];
        let mask = Mask::new(secrets);
        for spelling in [
            "p@ss/w+rd",
            "p%40ss%2Fw%2Brd",
            "p%40ss/w%2brd",
            "p%40ss%2Fw+rd",
            "p%2540ss%252Fw%252Brd",
            r"p@ss\/w\u002Brd",
            "a+b%22c%5C%C3%A9%F0%9F%98%80",
            r#"a b\"c\\é😀"#,
            r#"a b\"c\\\u00e9\ud83d\ude00"#,
            r#"a b\\\"c\\\\é😀"#,
            r#"100%41\""#,
            r"line one\nline two",
            "line two",
            r"g\$é!",
        ] {
            assert_eq!(mask.hide(&format!("é%20 <{spelling}> abc %")), "é%20 <***> abc %");
        }
    }

    #[test]
    fn secrets_that_overlap_are_hidden_whole() {
        let mask = Mask::new(["abcd", "abcd-long", "long-tail"]);
        assert_eq!(mask.hide("abcd-lo abcd-long-tail abc"), "***-lo *** abc");
    }
}
