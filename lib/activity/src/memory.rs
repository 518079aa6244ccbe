//! How much memory the children take, where `/proc` tells.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

/// The resident bytes of each of these process groups. A wrapper such as `npx` is in one group with
/// the server that it starts.
pub fn of_groups(groups: &[u32]) -> HashMap<u32, u64> {
    let mut sums = HashMap::new();
    if groups.is_empty() {
        return sums;
    }
    for process in fs::read_dir("/proc").into_iter().flatten().flatten().map(|it| it.path()) {
        if let Some(group) = group_of(&process).filter(|group| groups.contains(group)) {
            *sums.entry(group).or_default() += resident_bytes(&process).unwrap_or(0);
        }
    }
    sums
}

fn group_of(process: &Path) -> Option<u32> {
    // The program's name comes before, in brackets, and may hold anything.
    let stat = fs::read(process.join("stat")).ok()?;
    String::from_utf8_lossy(&stat).rsplit_once(") ")?.1.split(' ').nth(2)?.parse().ok()
}

fn resident_bytes(process: &Path) -> Option<u64> {
    let status = fs::read_to_string(process.join("status")).ok()?;
    let kilobytes = status.split_once("\nVmRSS:")?.1.split_whitespace().next()?;
    Some(kilobytes.parse::<u64>().ok()? * 1024)
}
