//! Tests that need what a machine may lack.

use std::env;
use std::io::Write;
use std::process::Command;

/// Says that the test is skipped if not.
pub fn has_bubblewrap() -> bool {
    let tried =
        Command::new("bwrap").args(["--unshare-all", "--ro-bind", "/", "/", "true"]).output();
    let works = tried.is_ok_and(|tried| tried.status.success());
    if !works {
        assert!(env::var_os("REQUIRE_BUBBLEWRAP").is_none(), "bubblewrap does not work");
        skip("bubblewrap is missing or forbidden");
    }
    works
}

/// Not through `eprintln`, which a passing test keeps to itself.
pub fn skip(why: &str) {
    let name = std::thread::current().name().unwrap_or_default().to_owned();
    let _ = writeln!(std::io::stderr(), "SKIPPED {name}: {why}");
}
