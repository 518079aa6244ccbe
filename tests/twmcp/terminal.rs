//! What differs on a terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::ptr::null_mut;

use testkit::eventually;

use crate::world::*;

#[allow(unsafe_code)]
fn open_terminal() -> (File, OwnedFd) {
    let (mut ours, mut theirs) = (0, 0);
    // SAFETY: the pointers are valid or null, and success gives two descriptors that nothing owns.
    unsafe {
        assert_eq!(libc::openpty(&mut ours, &mut theirs, null_mut(), null_mut(), null_mut()), 0);
        let (ours, theirs) = (File::from_raw_fd(ours), OwnedFd::from_raw_fd(theirs));
        // Copies close on exec, so that no other test's child keeps the terminal open.
        (ours.try_clone().unwrap(), theirs.try_clone().unwrap())
    }
}

#[allow(unsafe_code)]
fn echoes(terminal: &File) -> bool {
    // SAFETY: all zeros are a valid `termios`, and the descriptor is open.
    unsafe {
        let mut settings: libc::termios = std::mem::zeroed();
        assert_eq!(libc::tcgetattr(terminal.as_raw_fd(), &mut settings), 0);
        settings.c_lflag & libc::ECHO != 0
    }
}

/// Runs `twmcp` on a terminal and types `keys` at its menu. Gives the screen.
fn on_terminal(world: &World, line: &str, keys: &str) -> String {
    answering(world, line, "b [stdio]", keys)
}

/// The same, for whatever shows `prompt`.
fn answering(world: &World, line: &str, prompt: &str, keys: &str) -> String {
    let (screen, succeeded) = conversing(world, line, &[(prompt, keys)]);
    assert!(succeeded, "{screen}");
    screen
}

/// Types each answer once its prompt has appeared. Gives the screen, and whether twmcp succeeded.
pub fn conversing(world: &World, line: &str, answers: &[(&str, &str)]) -> (String, bool) {
    let (mut terminal, theirs) = open_terminal();
    let copy = || theirs.try_clone().unwrap();
    let mut child = world
        .twmcp(line)
        .env("TERM", "xterm")
        .stdin(copy())
        .stdout(copy())
        .stderr(copy())
        .spawn()
        .unwrap();
    drop(theirs);
    let (mut screen, mut answers, mut chunk) =
        (String::new(), answers.iter().peekable(), [0; 4096]);
    while let Ok(length @ 1..) = terminal.read(&mut chunk) {
        screen += &String::from_utf8_lossy(&chunk[..length]);
        if let Some((_, keys)) = answers.next_if(|(prompt, _)| screen.contains(prompt)) {
            eventually("echo is off", || !echoes(&terminal));
            terminal.write_all(keys.as_bytes()).unwrap();
        }
    }
    (screen, child.wait().unwrap().success())
}

#[test]
fn the_picker_selects_refines_and_cancels() {
    let world = World::new(&format!("{TWO}[profiles]\nfirst = ['a']"));
    on_terminal(&world, "compile claude-code --interactive", " \x1b");
    assert!(!world.path(MCP_JSON).exists());
    for (flags, keys, expected) in
        [("", "\x1b[B \n", &["b"][..]), ("--profile first", "j \n", &["a", "b"]), ("", "\n", &[])]
    {
        on_terminal(&world, &format!("compile claude-code --interactive {flags}"), keys);
        assert_eq!(world.names(MCP_JSON), expected);
    }
}

#[test]
fn a_dry_run_hides_secrets_unless_asked() {
    let config =
        "[servers.a]\ncommand = 'x'\nargs = ['--to=${S}']\nenv = { LEVEL = 'info', V = '${S}' }";
    let world = World::with_secrets(config, r#"S=planted"$x\"#);
    world.write(MCP_JSON, r#"{"key": "planted", "mcpServers": {"z": {"env": {"A": "planted"}}}}"#);
    let screen = on_terminal(&world, "compile claude-code --dry-run", "");
    assert!(!screen.contains("planted"), "{screen}");
    assert_has(&screen, &["--to=<hidden 2>", "\"LEVEL\": \"info\""]);
    assert_has(
        &on_terminal(&world, "compile claude-code --dry-run --show-secrets", ""),
        &["--to=planted"],
    );
}

#[test]
fn a_missing_value_is_asked_for_without_echo() {
    let world = World::default();
    let screen = answering(&world, "add a -e API_KEY=YOUR_KEY_HERE -- x", "A_API_KEY (", "typed\n");
    assert!(!screen.contains("typed"), "{screen}");
    assert_eq!(world.read(DOTENV), "A_API_KEY=typed\n");
    assert_eq!(world.preview("cursor")["a"]["env"]["API_KEY"], "typed");
}
