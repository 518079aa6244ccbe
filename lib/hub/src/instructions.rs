//! The members' instructions as one text.

/// Claude Code cuts what follows.
const SURE_BYTES: usize = 2000;
const GAP: &str = "\n\n";

pub struct Section<'a> {
    pub server: &'a str,
    pub prefix: &'a str,
    pub text: &'a str,
}

/// Each begins within the part that every agent reads. What does not fit there follows it.
pub fn joined(sections: &[Section]) -> Option<String> {
    let heading = |it: &Section| match it.prefix == it.server {
        true => format!("# {}\n", it.server),
        false => format!("# {} (`{}_` tools)\n", it.server, it.prefix),
    };
    let frames: usize = sections.iter().map(|it| heading(it).len() + GAP.len()).sum();
    let mut room = SURE_BYTES.saturating_sub(frames);

    // The shortest come first, and leave what they do not need to the others.
    let mut by_length = Vec::from_iter(0..sections.len());
    by_length.sort_by_key(|&it| sections[it].text.len());
    let mut cuts = vec![0; sections.len()];
    for (done, &position) in by_length.iter().enumerate() {
        cuts[position] = cut(sections[position].text, room / (sections.len() - done));
        room -= cuts[position];
    }

    let parts = sections.iter().zip(cuts).map(|(it, cut)| (it, it.text.split_at(cut)));
    let beginnings = parts.clone().map(|(it, (start, _))| heading(it) + start.trim_end());
    let rests = parts.filter(|(_, (_, rest))| !rest.is_empty());
    let rests =
        rests.map(|(it, (_, rest))| format!("# {}, continued\n{}", it.server, rest.trim_start()));
    (!sections.is_empty()).then(|| Vec::from_iter(beginnings.chain(rests)).join(GAP))
}

/// At most `most` bytes in: after a line, a sentence or a word, if that loses under half of them.
fn cut(text: &str, most: usize) -> usize {
    if text.len() <= most {
        return text.len();
    }
    let start = &text[..text.floor_char_boundary(most)];
    let mut ends =
        ["\n", ". ", " "].into_iter().filter_map(|mark| Some(start.rfind(mark)? + mark.len()));
    ends.find(|end| *end > most / 2).unwrap_or(start.len())
}
