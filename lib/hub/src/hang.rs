//! Remembers, from one opening to the next, which lists were waited for in vain.

use std::fs;
use std::path::PathBuf;

use config::hash::stable_hash;
use mcp::Error;
use upstream::Upstream;

/// An empty file in the cache. It goes by the server's command or URL, so an edit of those ends it.
pub struct HangMark {
    path: PathBuf,
    /// Whether the catalog answers for the list next time, however slowly it came.
    is_catalogued: bool,
}

impl HangMark {
    /// `written` has no variable's value in it.
    pub fn of(written: &config::Server, list: &gateway::lists::List) -> Option<HangMark> {
        let what = format!("{} {} {:?}", list.key, written.name, written.connection);
        let name = format!("{:016x}", stable_hash(what.bytes()));
        let path = config::paths::cache_dir().ok()?.join("hung").join(name);
        Some(HangMark { path, is_catalogued: written.lazy && list.capability != "resources" })
    }

    pub fn is_set(&self) -> bool {
        self.path.exists()
    }

    pub fn set(&self) {
        if !self.is_set() {
            let _ = config::files::write_private(&self.path, b"");
        }
    }

    /// A server that fails in time has not hung. One that we have stopped has shown nothing.
    pub fn note_end(&self, error: Option<&Error>, is_in_time: bool) {
        let is_cured = match error {
            None => is_in_time || self.is_catalogued,
            Some(error) => {
                is_in_time && error.code != Error::CANCELLED && !Upstream::are_all_closing()
            }
        };
        if is_cured {
            let _ = fs::remove_file(&self.path);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, Instant};

    use super::*;
    use crate::fetch::Fetch;

    #[test]
    fn only_a_list_without_a_mark_is_waited_for() {
        const HOUR: Duration = Duration::from_secs(3600);
        let folder = tempfile::tempdir().unwrap();
        let mark = || HangMark { path: folder.path().join("mark"), is_catalogued: true };
        let is_waited_for = || {
            let fetch = Fetch::<()>::new(HOUR, Some(mark()));
            fetch.begin(None, |cancel| cancel.sleep(HOUR).and(Err(Error::cancelled())), || ());
            let deadline = fetch.deadline().unwrap();
            fetch.cancel();
            deadline > Instant::now() + HOUR / 2
        };
        assert!(is_waited_for());
        mark().set();
        assert!(!is_waited_for());
    }
}
