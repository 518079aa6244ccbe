//! `requirements.txt` as `uv pip compile` writes it, with the note as a comment.

use std::collections::BTreeSet;

use super::{Note, Release, is_plain};
use crate::launch::normal_name;

const NOTE: &str = "# wmcp:";
const HASH: &str = "--hash=";

pub fn read(text: &str) -> Result<(Option<Note>, String, Vec<Release>), String> {
    let lines = || text.lines().map(str::trim);
    let note = lines().find_map(|line| serde_json::from_str(line.strip_prefix(NOTE)?).ok());
    let (mut body, mut releases, mut pending) = (String::new(), Vec::new(), String::new());
    for (at, line) in lines().enumerate() {
        let line = line.split('#').next().unwrap_or_default().trim_end();
        pending += line.trim_end_matches('\\');
        pending.push(' ');
        if line.is_empty() || line.ends_with('\\') {
            continue;
        }
        let (written, release) = requirement(&std::mem::take(&mut pending))
            .map_err(|it| format!("line {}: {it}", at + 1))?;
        body += &written;
        releases.push(release);
    }
    if !pending.trim().is_empty() {
        return Err("its last line is cut off".into());
    }
    Ok((note, body, releases))
}

/// `name==version ; marker --hash=sha256:…` and nothing else: an option could name another index.
fn requirement(text: &str) -> Result<(String, Release), String> {
    let mut parts = text.split(HASH).map(str::trim);
    let head = parts.next().unwrap_or_default();
    let (pin, marker) = head.split_once(';').unwrap_or((head, ""));
    let pin = pin.trim().split_once("==").filter(|(name, version)| {
        is_plain(name) && is_plain(version) && !name.starts_with('-') && !marker.contains("--")
    });
    let (name, version) = pin.ok_or("it is not one version of a package of a registry")?;
    let is_hash = |hash: &String| {
        let digits = hash.split_once(':').filter(|it| it.0.starts_with("sha")).map(|it| it.1);
        digits.is_some_and(|it| it.len() >= 64 && it.chars().all(|c| c.is_ascii_hexdigit()))
    };
    let hashes: BTreeSet<_> = parts.map(str::to_owned).collect();
    if hashes.is_empty() || !hashes.iter().all(is_hash) {
        return Err(format!("{name} has no hash"));
    }
    let mut written = Vec::from_iter(head.split_whitespace()).join(" ");
    written.extend(hashes.iter().map(|hash| format!(" \\\n    {HASH}{hash}")));
    let (place, version) = (normal_name(name), version.into());
    Ok((
        written + "\n",
        Release { name: place.clone(), place, version, hashes, ..Release::default() },
    ))
}

pub fn write(note: &Note, body: &str) -> String {
    format!("{NOTE} {}\n{body}", serde_json::json!(note))
}
