//! Paths as people read them.

use std::path::Path;

/// A path for people: from the current folder if it is below, and else with the home folder as `~`.
pub fn shown(path: &Path) -> String {
    let home = config::paths::home().unwrap_or_default();
    let here = std::env::current_dir().ok().filter(|here| !home.starts_with(here));
    let below = |base: &Path| path.strip_prefix(base).ok().filter(|_| base.is_absolute());
    match (here.as_deref().and_then(below).filter(|rest| *rest != ""), below(&home)) {
        (Some(rest), _) => rest.into(),
        (None, Some(rest)) => Path::new("~").join(rest),
        (None, None) => path.into(),
    }
    .display()
    .to_string()
}
