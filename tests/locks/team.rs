//! A team's locks, and their trust.

use std::fs;

use serde_json::json;
use testkit::{Client, Run};

use crate::{CLOCK, NOTES, World, assert_says};

const TEAMS_LOCK: &str = "project/.twmcp.locks/notes/package-lock.json";

fn team() -> World {
    let world = World::new("");
    world.home.write("project/.twmcp.toml", format!("{NOTES}{CLOCK}"));
    world.twmcp("trust --yes").exits(0);
    world
}

#[test]
fn a_teams_server_is_locked_among_your_own_until_you_share_the_lock() {
    let mut world = team();
    world.wmcp("install").exits(0);
    assert!(!world.home.path("project/.twmcp.locks").exists());
    world.publish("@acme/notes", "2.0.0", json!({}));
    assert_says(&world.wmcp("install --scope project").exits(0), &["@acme/notes 1.0.0"]);
    assert!(world.home.path(TEAMS_LOCK).exists());
    assert_eq!(world.version("notes"), "1.0.0");

    world.wmcp("update --yes").exits(0);
    assert!(world.home.read(TEAMS_LOCK).contains("2.0.0"));
    assert_eq!(world.version("notes"), "2.0.0");

    world.configure(&NOTES.replace("servers.notes", "servers.mine"));
    assert_says(&world.wmcp("install mine --scope project").exits(1), &["not one of the team's"]);
}

#[test]
fn a_changed_or_deleted_lock_refuses_only_its_server() {
    let mut author = team();
    author.publish("@acme/notes", "2.0.0", json!({}));
    author.wmcp("install --scope project").exits(0);
    let mut world = team();
    world.wmcp("install --scope project").exits(0);
    world.publish("@acme/notes", "2.0.0", json!({}));
    world.serve("notes").tool_names();

    world.home.write(TEAMS_LOCK, author.home.read(TEAMS_LOCK));
    for command in ["call notes about", "install", "install --scope project", "update --yes"] {
        assert_says(&world.wmcp(command).exits(1), &["is not trusted; run `twmcp trust`"]);
    }
    assert_eq!(world.version("clock"), "1.0.0");
    let run = world.twmcp("trust --yes").exits(0);
    assert_says(&run, &["notes is locked at @acme/notes 2.0.0", "clock is locked at clock 1.0.0"]);
    assert_eq!(world.version("notes"), "2.0.0");

    fs::remove_file(world.home.path(TEAMS_LOCK)).unwrap();
    assert_says(&world.wmcp("call notes about").exits(1), &["was removed; run `twmcp trust`"]);
    assert_says(&world.twmcp("trust --yes").exits(0), &["notes has LOST ITS LOCK"]);
    world.wmcp("call notes about").exits(0);
}

#[test]
fn an_accepted_removal_does_not_cover_that_of_a_later_lock() {
    let world = team();
    world.wmcp("install --scope project").exits(0);
    let delete = || {
        fs::remove_file(world.home.path(TEAMS_LOCK)).unwrap();
        assert_says(&world.wmcp("call notes about").exits(1), &["was removed"]);
        world.twmcp("trust --yes").exits(0);
    };
    world.twmcp("rename notes diary").exits(0);
    world.twmcp("rename diary notes").exits(0);
    delete();
    world.wmcp("install --scope project").exits(0);
    delete();
}

#[test]
fn a_trusted_lock_follows_a_rename_and_goes_with_its_server() {
    let world = team();
    world.wmcp("install --scope project").exits(0);
    world.twmcp("rename notes diary").exits(0);
    world.calls();
    assert_eq!(world.version("diary"), "1.0.0");
    assert_eq!(world.package_managers_run(), [""; 0]);

    world.twmcp("remove diary").exits(0);
    assert!(!world.home.path("project/.twmcp.locks/diary").exists());
    for name in ["notes", "diary"] {
        world.twmcp(&format!("add {name} --scope project -- npx @acme/notes")).exits(0);
        assert!(world.home.path("project/.twmcp.locks").join(name).exists());
        assert_eq!(world.version(name), "1.0.0");
    }
}

#[test]
fn a_projects_own_lock_and_saved_files_move_with_it() {
    let world = World::locked(&NOTES.replace("servers.", "projects.\"~/project\".servers."));
    world.remember("a");
    fs::rename(world.home.path("project"), world.home.path("moved")).unwrap();
    world.set_registry(false);
    let there = |program, line| {
        Run::of(world.command(program, line).current_dir(world.home.path("moved"))).exits(0)
    };
    there(env!("CARGO_BIN_EXE_twmcp"), "move ~/project");
    assert_eq!(there(env!("CARGO_BIN_EXE_wmcp"), "call notes remember").stdout.trim(), "a");
}

#[test]
fn an_untrusted_project_installs_nothing_and_fails_in_ci() {
    let world = World::new("");
    world.home.write("project/.twmcp.toml", NOTES);
    assert_says(&world.wmcp("install").exits(0), &["not trusted"]);
    world.wmcp("install --locked").exits(1);
    assert_eq!(world.calls().len(), 0);
}

#[test]
fn a_repositorys_symlink_leads_no_lock_out_of_it() {
    let world = team();
    let outside = world.home.write("outside/kept", "").with_file_name("");
    std::os::unix::fs::symlink(&outside, world.home.path("project/.twmcp.locks")).unwrap();
    assert_says(&world.wmcp("install --scope project").exits(1), &["symlink"]);
    assert_eq!(fs::read_dir(outside).unwrap().count(), 1);
}

#[test]
fn a_new_worktree_with_the_same_lock_starts_no_server() {
    let world = team();
    world.wmcp("install --scope project").exits(0);
    let identity = ["-c", "user.name=t", "-c", "user.email=t@example.test"];
    fs::remove_dir_all(world.home.path("project/.git")).unwrap();
    for args in
        ["init -q", "add -A", "commit -qm x", "-c core.autocrlf=true worktree add -q ../linked"]
    {
        Run::of(world.home.command("git").args(identity).args(args.split(' '))).exits(0);
    }
    assert!(world.home.read("linked/.twmcp.locks/notes/package-lock.json").contains("\r\n"));
    let tools = world.serve("notes").tool_names();
    assert!(!world.calls().is_empty());

    let mut command = world.command(env!("CARGO_BIN_EXE_wmcp"), "serve notes");
    let linked = Client::stdio(command.current_dir(world.home.path("linked")));
    assert_eq!(linked.open("2025-11-25", json!({})).tool_names(), tools);
    assert!(world.calls().is_empty());
}
