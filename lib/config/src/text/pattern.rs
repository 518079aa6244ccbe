//! Patterns for names, in which `*` stands for any text, and every other character for itself.

pub fn is_pattern(text: &str) -> bool {
    text.contains('*')
}

pub fn matches(pattern: &str, name: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == name };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = name.strip_prefix(start).and_then(|name| name.strip_suffix(end));
    between
        .and_then(|name| {
            middle.split('*').try_fold(name, |name, part| Some(name.split_once(part)?.1))
        })
        .is_some()
}

/// Whether some name matches both.
pub fn overlap(one: &str, other: &str) -> bool {
    fn ends(pattern: &str) -> Option<(&str, &str)> {
        Some((pattern.split_once('*')?.0, pattern.rsplit_once('*')?.1))
    }
    match (ends(one), ends(other)) {
        (Some((start, end)), Some((other_start, other_end))) => {
            (start.starts_with(other_start) || other_start.starts_with(start))
                && (end.ends_with(other_end) || other_end.ends_with(end))
        }
        _ => matches(one, other) || matches(other, one),
    }
}

/// The patterns for the rest of a name that begins with `start`: `db_drop*` after `db_` is `drop*`.
pub fn after<'a>(pattern: &'a str, start: &str) -> Vec<&'a str> {
    let fixed = pattern.split('*').next().unwrap_or(pattern);
    if !start.starts_with(fixed) && !fixed.starts_with(start) {
        return Vec::new();
    }
    let heads = pattern.char_indices().map(|(at, c)| &pattern[..at + c.len_utf8()]);
    // A `*` that has matched the end of `start` may go on matching.
    let rest = |head: &str| &pattern[head.strip_suffix('*').unwrap_or(head).len()..];
    let mut rests = Vec::from_iter(heads.filter(|head| matches(head, start)).map(rest));
    rests.retain(|rest| !rest.is_empty());
    rests.dedup();
    rests
}

#[cfg(test)]
mod tests {
    use super::*;

    fn texts(alphabet: &str, longest: usize) -> Vec<String> {
        let mut all = vec![String::new()];
        for at in 0.. {
            if all[at].chars().count() == longest {
                break;
            }
            let shorter = all[at].clone();
            all.extend(alphabet.chars().map(|c| format!("{shorter}{c}")));
        }
        all
    }

    #[test]
    fn a_star_stands_for_any_text() {
        for (pattern, name, expected) in [
            ("drop", "drop", true),
            ("drop", "drop_table", false),
            ("delete_*", "delete_", true),
            ("delete_*", "undelete_row", false),
            ("*_row", "delete_row", true),
            ("a*b*b", "ab", false),
            ("a*a", "a", false),
            ("*é*", "née", true),
            ("a.c", "abc", false),
        ] {
            assert_eq!(matches(pattern, name), expected, "{pattern} {name}");
        }
    }

    #[test]
    fn overlaps_and_rests_agree_with_matching() {
        let (patterns, names) = (texts("aé*", 3), texts("aé", 4));
        for one in &patterns {
            for other in &patterns {
                let is_shared = names.iter().any(|it| matches(one, it) && matches(other, it));
                assert_eq!(overlap(one, other), is_shared, "{one} {other}");
            }
            for (start, rest) in
                names[1..7].iter().flat_map(|a| names[1..].iter().map(move |b| (a, b)))
            {
                let by_rests = after(one, start).iter().any(|it| matches(it, rest));
                assert_eq!(
                    by_rests,
                    matches(one, &format!("{start}{rest}")),
                    "{one} {start} {rest}"
                );
            }
        }
    }
}
