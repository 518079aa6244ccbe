//! The names under which the hub offers its members' tools and prompts: `SERVER_TOOL`.
//!
//! The part before the first `_` says which server it is, and depends on that server's name alone.
//! So a tool keeps its name, and its approval in an agent, as other servers come and go.

use std::collections::HashSet;

use config::hash::stable_hash;

/// The name of the hub's entry in an agent's file.
pub const ENTRY: &str = "wmcp";

/// Fits the 64 characters that models accept, after the longest prefix that an agent adds.
const MAX_NAME: usize = 46;
const MAX_PREFIX: usize = 32;
const TAG_DIGITS: usize = 6;

/// `git` stays, and `chrome-devtools` becomes `chromeDevtools`. A name gets a tag if it would lose
/// something on the way, or if it could come from another name, as `chromeDevtools` itself could.
pub fn prefix(server: &str) -> String {
    let mut prefix = String::new();
    for word in words(server) {
        let (first, rest) = word.split_at(1);
        prefix += &if prefix.is_empty() { first.to_owned() } else { first.to_uppercase() };
        prefix += rest;
    }
    let starts_small = |word: &str| word.starts_with(|c: char| c.is_ascii_lowercase());
    let is_kebab_case = server.split('-').all(|word| {
        starts_small(word) && word.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit())
    });
    if prefix.len() > MAX_PREFIX || !is_kebab_case && (prefix != server || starts_small(server)) {
        prefix.truncate(MAX_PREFIX - TAG_DIGITS);
        prefix += &tag(server);
    }
    prefix
}

/// The names for all the tools, or all the prompts, of one server.
pub fn all(prefix: &str, originals: &[&str]) -> Vec<String> {
    let plain: Vec<_> = originals.iter().map(|original| cleaned(original)).collect();
    let mut seen = HashSet::new();
    let contested: HashSet<_> = plain.iter().filter(|name| !seen.insert(*name)).collect();
    let name = |(original, plain): (&&str, &String)| {
        let mut name = format!("{prefix}_{plain}");
        if name.len() > MAX_NAME
            || plain.is_empty()
            || contested.contains(plain) && plain != original
        {
            name.truncate(MAX_NAME - TAG_DIGITS - 1);
            name = format!("{}_{}", name.trim_end_matches('_'), tag(original));
        }
        name
    };
    originals.iter().zip(&plain).map(name).collect()
}

pub fn prefix_of(name: &str) -> &str {
    name.split_once('_').map_or("", |(prefix, _)| prefix)
}

/// Letters and digits, with one `_` for whatever stood between them.
pub fn cleaned(name: &str) -> String {
    words(name).collect::<Vec<_>>().join("_")
}

fn words(name: &str) -> impl Iterator<Item = &str> {
    name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty())
}

fn tag(text: &str) -> String {
    let hash = stable_hash(text.bytes());
    format!("{:0TAG_DIGITS$x}", (hash ^ (hash >> 32)) % (1 << (4 * TAG_DIGITS)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn usual_names_stay_readable() {
        let name = |server, tool| all(&prefix(server), &[tool]).remove(0);
        assert_eq!(name("git", "git_status"), "git_git_status");
        assert_eq!(name("notion", "API-post-page"), "notion_API_post_page");
        assert_eq!(name("chrome-devtools", "click"), "chromeDevtools_click");
        assert_eq!(name("MyDb2", "__run.sql__"), "MyDb2_run_sql");
        assert_ne!(prefix("myDb"), prefix("my-db"));
    }

    #[test]
    fn names_are_valid_and_unique_whatever_they_are_made_of() {
        let long = "x".repeat(60);
        let parts = ["a", "B", "b", "1", "_", "-", ".", "é", &long];
        let pairs = parts.iter().flat_map(|a| parts.map(|b| format!("{a}{b}")));
        let mut texts: Vec<_> = pairs.flat_map(|ab| [format!("a{ab}"), ab]).collect();
        texts.push("a".into());
        texts.sort();
        texts.dedup();
        let texts: Vec<_> = texts.iter().map(String::as_str).collect();

        let mut seen = HashSet::new();
        for server in &texts {
            let prefix = prefix(server);
            for name in all(&prefix, &texts) {
                assert!(name.len() <= MAX_NAME && cleaned(&name) == name, "{name}");
                assert_eq!(prefix_of(&name), prefix);
                assert!(seen.insert(name), "{server}");
            }
        }
    }
}
