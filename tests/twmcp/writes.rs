//! However a run ends, each file is old or new.

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};
use std::process::Stdio;

use testkit::Run;

use crate::world::*;

fn many(command: &str) -> String {
    (0..200).map(|at| format!("[servers.s{at}]\ncommand = '{command}'\n")).collect()
}

fn leftovers(world: &World) -> Vec<String> {
    world.files().into_iter().filter(|file| file.ends_with(".twmcp-new")).collect()
}

#[test]
fn symlinks_and_modes_survive_and_no_change_is_no_write() {
    let world = World::new(TWO);
    symlink("../dotfiles/mcp.json", world.path(MCP_JSON)).unwrap();
    world.ok("compile claude-code --select a");
    world.chmod("dotfiles/mcp.json", 0o640);
    world.ok("compile claude-code");
    assert!(world.path(MCP_JSON).is_symlink());
    assert_eq!((world.names("dotfiles/mcp.json").len(), world.mode(MCP_JSON)), (2, 0o640));

    let inodes = || {
        Vec::from_iter(world.files().iter().map(|it| fs::metadata(world.path(it)).unwrap().ino()))
    };
    let before = inodes();
    world.ok("compile claude-code");
    assert_eq!(inodes(), before);
}

#[test]
#[cfg(target_os = "linux")]
fn an_access_list_survives_until_the_file_gets_a_secret() {
    const NAME: &str = "system.posix_acl_access";
    // The kernel's form of user::rw-, user:1234:r--, group::---, mask::r--, other::---.
    let rows =
        [(1, 6, u32::MAX), (2, 4, 1234), (4, 0, u32::MAX), (16, 4, u32::MAX), (32, 0, u32::MAX)];
    let mut list = 2u32.to_le_bytes().to_vec();
    for (tag, rights, id) in rows {
        list.extend([tag, 0, rights, 0].into_iter().chain(id.to_le_bytes()));
    }
    let config = format!("{TWO}\n[servers.c]\ncommand = 'x'\nenv.API_KEY = 'abc123def456'\n");
    let world = World::new(&config);
    world.write(MCP_JSON, "{}");
    xattr::set(world.path(MCP_JSON), NAME, &list).unwrap();
    world.ok("compile claude-code --select a");
    assert_eq!(xattr::get(world.path(MCP_JSON), NAME).unwrap(), Some(list));
    world.ok("compile claude-code");
    assert_eq!(
        (xattr::get(world.path(MCP_JSON), NAME).unwrap(), world.mode(MCP_JSON)),
        (None, 0o600)
    );
}

#[test]
fn check_and_diff_write_nothing() {
    let world = World::new(TWO);
    assert_has(&world.fails("compile --all --check --via http"), &["Out of date: intellij"]);
    assert_has(
        &world.ok("compile cursor --diff").stdout,
        &["+++ .cursor/mcp.json\n@@ a @@\n+command: \"one\"\n"],
    );
    assert_eq!(world.files(), [CONFIG]);
    world.ok("compile --all");
    assert_eq!(world.ok("compile --all --check --diff").stdout, "");
}

#[test]
fn restore_brings_back_earlier_files_from_a_bounded_store() {
    let world = World::default();
    let original = "{ /* mine */ }";
    world.write(MCP_JSON, original);
    for round in 0..15 {
        world.write(CONFIG, format!("[servers.a]\ncommand = 'v{round}'"));
        world.ok("compile claude-code");
    }
    let backups: Vec<_> = world.files().into_iter().filter(|it| it.contains("/backups/")).collect();
    assert_eq!(backups.len(), 11);
    assert!(backups.iter().all(|it| it.starts_with(".local/state/") && world.mode(it) == 0o600));
    assert_eq!(world.ok("restore claude-code --list").stdout.lines().count(), 11);
    for (line, expected) in [("", "v13"), ("", "v14"), ("11", original)] {
        world.ok(&format!("restore claude-code {line}"));
        assert_has(&world.read(MCP_JSON), &[expected]);
    }
}

/// A limit on file size stops the write part-way: with an error as on a full disk, or by a signal.
#[test]
fn a_write_that_stops_half_way_changes_nothing() {
    let world = World::new(TWO);
    world.ok("compile claude-code");
    let old = world.read(MCP_JSON);
    world.write(CONFIG, format!("servers.long.command = '{}'", "x".repeat(9000)));
    let limited = |trap| {
        let script = format!("{trap} ulimit -c 0; ulimit -f 4; exec \"$0\" compile claude-code");
        Run::of(world.command("sh").args(["-c", &script, TWMCP]))
    };
    assert_has(&limited("trap '' XFSZ;").exits(1).stderr, &["cannot write", ".mcp.json"]);
    assert_eq!((world.read(MCP_JSON), leftovers(&world).len()), (old.clone(), 0));
    assert_eq!(limited("").code, None);
    assert_eq!(world.read(MCP_JSON), old);
    assert!(!leftovers(&world).is_empty());
    world.ok("compile claude-code");
    assert_eq!((world.names(MCP_JSON).len(), leftovers(&world).len()), (1, 0));
}

#[test]
fn a_kill_between_writes_leaves_whole_files() {
    let world = World::new(&many("v"));
    world.ok("compile --all");
    for (round, written) in [RECORD, MCP_JSON, DESKTOP].repeat(3).into_iter().enumerate() {
        world.write(CONFIG, many(&format!("v{round}")));
        world.kill_after_write("compile --all", written);
        for file in [MCP_JSON, DESKTOP] {
            assert_eq!(world.servers(file)["s0"], world.servers(file)["s199"]);
        }
    }
    world.ok("compile --all");
    world.ok("compile --all --select none");
    assert_eq!(world.names(MCP_JSON), [""; 0]);
}

#[test]
fn what_cannot_be_written_is_left_alone() {
    let world = World::new(TWO);
    world.write(MCP_JSON, "{}");
    world.chmod(MCP_JSON, 0o444);
    world.write("project/.copilot", "a file where a folder should be");
    assert_has(
        &world.fails("compile --all"),
        &["it is read-only", "mcp-config.json", "Written: intellij"],
    );
    assert_eq!(world.read(MCP_JSON), "{}");

    // No backup, no write.
    world.write(DESKTOP, "{}");
    fs::remove_dir_all(world.path(".local/state/twmcp/backups")).unwrap();
    world.write(".local/state/twmcp/backups", "");
    assert_has(&world.fails("compile claude-desktop"), &["backups"]);
    assert_eq!((world.read(DESKTOP).as_str(), leftovers(&world).len()), ("{}", 0));
}

#[test]
fn compiles_at_once_lose_nothing() {
    let world = World::default();
    let start = |at| {
        world.write(&format!("project/{at}.toml"), format!("[servers.s{at}]\ncommand = 'x'"));
        world
            .twmcp(&format!("compile claude-code --config {at}.toml"))
            .stderr(Stdio::null())
            .spawn()
            .unwrap()
    };
    for mut child in Vec::from_iter((0..8).map(start)) {
        assert!(child.wait().unwrap().success());
    }
    assert_eq!(world.names(MCP_JSON).len(), 8);
}

/// twmcp asks git about a file between reading and writing it, which is when this git edits it.
#[test]
fn a_file_that_changes_meanwhile_is_left_alone() {
    let world = World::new("[servers.a]\ncommand = 'x'\nenv.TOKEN = 'secret'");
    world.write("project/.git/HEAD", "");
    world.script("bin/git", r#"case "$*" in *check-ignore*) echo '{}' > .mcp.json;; *rev-parse*) echo .git/exclude;; esac"#);
    let run = Run::of(world.twmcp("compile claude-code").env("PATH", world.path("bin"))).exits(1);
    assert_has(&run.stderr, &["changed while twmcp worked"]);
    assert_eq!(world.read(MCP_JSON), "{}\n");
}

#[test]
fn a_read_only_folder_keeps_its_file() {
    let world = World::new(TWO);
    world.write(DESKTOP, "{}");
    let folder = DESKTOP.rsplit_once('/').unwrap().0;
    world.chmod(folder, 0o555);
    // Root may write anywhere.
    if fs::write(world.path(folder).join("probe"), "").is_err() {
        assert_has(&world.fails("compile --all"), &["Permission denied", "Written: intellij"]);
        assert_eq!(world.read(DESKTOP), "{}");
    }
    world.chmod(folder, 0o755);
}

#[test]
fn a_file_that_was_not_written_keeps_its_old_record() {
    let world = World::new(TWO);
    world.ok("compile --all");
    world.write(CONFIG, "[servers.c]\ncommand = 'x'");
    world.chmod(DESKTOP, 0o444);
    world.fails("compile --all");
    world.chmod(DESKTOP, 0o644);
    world.ok("compile --all --select none");
    assert_eq!((world.names(DESKTOP).len(), world.names(MCP_JSON).len()), (0, 0));
}
