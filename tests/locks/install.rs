//! Locking, and what then runs.

use std::fs;
use std::process::Stdio;

use serde_json::{Value, json};
use testkit::eventually;

use crate::{CLOCK, CLOCK_LOCK, NOTES, NOTES_LOCK, World, assert_says};

const WMCP: &str = env!("CARGO_BIN_EXE_wmcp");

#[test]
fn a_locked_server_runs_its_version_with_no_package_manager() {
    let mut world = World::new(&format!("{NOTES}{CLOCK}[servers.other]\ncommand = \"true\"\n"));
    let run = world.wmcp("install").exits(0);
    assert_eq!(run.stdout, "notes  locked     @acme/notes 1.0.0\nclock  locked     clock 1.0.0\n");
    let locks = [NOTES_LOCK, CLOCK_LOCK].map(|lock| world.home.read(lock));
    world.publish("@acme/notes", "2.0.0", json!({}));
    world.publish("clock", "2.0.0", json!({}));
    world.calls();

    assert_says(&world.wmcp("install").exits(0), &["notes unchanged", "clock unchanged"]);
    for (name, flag) in [("notes", "--flag"), ("clock", "--utc")] {
        let about = world.about(name);
        assert_eq!((&about["version"], &about["args"]), (&json!("1.0.0"), &json!([flag])));
    }
    assert!(world.serve("--all").text("notes_about", json!({})).contains("1.0.0"));
    assert_eq!(world.package_managers_run(), [""; 0]);
    assert_eq!([NOTES_LOCK, CLOCK_LOCK].map(|lock| world.home.read(lock)), locks);
}

#[test]
fn a_server_without_a_lock_runs_as_it_is_written() {
    let mut world = World::new(NOTES);
    assert_eq!(world.version("notes"), "1.0.0");
    assert_eq!(world.package_managers_run(), ["npx"]);
    assert_says(&world.wmcp("install --locked").exits(1), &["run `wmcp install notes`"]);
    assert!(!world.home.path(NOTES_LOCK).exists());

    world.wmcp("install").exits(0);
    world.publish("@acme/notes", "2.0.0", json!({}));
    world.configure(&format!("{NOTES}lock = false"));
    assert_eq!(world.version("notes"), "2.0.0");
    assert_says(&world.wmcp("install --locked").exits(0), &["skipped", "`lock = false`"]);
}

#[test]
fn missing_files_are_installed_from_the_lock_and_nothing_else_is() {
    let mut world = World::locked(&format!("{NOTES}{CLOCK}"));
    let forget = |world: &World| fs::remove_dir_all(world.home.path(".local/state")).unwrap();
    world.publish("@acme/notes", "2.0.0", json!({}));
    forget(&world);
    assert_eq!([world.version("notes"), world.version("clock")], ["1.0.0", "1.0.0"]);
    forget(&world);
    assert_says(&world.wmcp("install --locked").exits(0), &["notes installed", "clock installed"]);

    forget(&world);
    world.publish("below", "1.0.0", json!({ "is": "replaced" }));
    assert_says(&world.wmcp("call notes about").exits(1), &["EINTEGRITY"]);
    assert_says(&world.wmcp("call clock about").exits(1), &["Hash mismatch"]);
    world.set_registry(false);
    assert_says(&world.wmcp("call notes about").exits(1), &["@acme/notes 1.0.0", "ECONNREFUSED"]);
    assert!(!world.package_managers_run().iter().any(|it| it.ends_with('x')));
    assert_eq!(world.installs(), [] as [std::path::PathBuf; 0]);
}

#[test]
fn an_edited_command_is_refused_until_it_is_locked_again() {
    let mut world = World::locked(NOTES);
    world.publish("@acme/notes", "2.0.0", json!({}));
    for same in ["@acme/notes@latest", "@acme/notes@1.0.0"] {
        world.configure(&NOTES.replace("@acme/notes", same).replace("--flag", "--other"));
        assert_eq!(world.version("notes"), "1.0.0");
    }
    world.configure(&NOTES.replace("@acme/notes", "@acme/ntoes"));
    for run in [world.wmcp("call notes about"), world.twmcp("doctor")] {
        assert_says(
            &run.exits(1),
            &["of @acme/notes 1.0.0", "asks for @acme/ntoes.", "`twmcp edit`"],
        );
    }
    world.configure(&NOTES.replace("npx", "npz"));
    assert_says(&world.twmcp("doctor").exits(1), &["the command npz", "`twmcp edit`"]);
    world.configure(&NOTES.replace("@acme/notes", "@acme/notes@2.0.0"));
    assert_says(
        &world.wmcp("call notes about").exits(1),
        &["does not fit", "`wmcp install notes`"],
    );
    world.wmcp("install notes").exits(0);
    assert_eq!(world.version("notes"), "2.0.0");

    world.configure(&CLOCK.replace("servers.clock", "servers.notes"));
    world.wmcp("call notes about").exits(1);
    assert_says(&world.wmcp("install").exits(0), &["locked clock 1.0.0"]);
    assert!(!world.home.path(NOTES_LOCK).exists());

    world.configure(&NOTES.replace("@acme/notes", "github:acme/notes"));
    assert_says(&world.wmcp("call notes about").exits(1), &["does not fit"]);
    assert_says(&world.wmcp("install").exits(0), &["from git", "removed its lock of clock 1.0.0"]);
}

#[test]
fn one_failure_stops_no_other_and_leaves_no_lock() {
    let absent = "[servers.absent]\ncommand = \"npx\"\nargs = [\"absent\"]\n";
    let needy = "[servers.needy]\ncommand = \"uvx\"\nargs = [\"clock\", \"${NEEDY_KEY}\"]\n";
    let mut world = World::new(&format!("{NOTES}{absent}{needy}{CLOCK}"));
    world.publish("@acme/notes", "2.0.0", json!({ "broken": true }));
    let reports: Value =
        serde_json::from_str(&world.wmcp("install --json").exits(1).stdout).unwrap();
    for (at, cause) in ["it is broken", "ETARGET", "NEEDY_KEY is not set"].iter().enumerate() {
        assert!(reports[at]["error"].as_str().unwrap().contains(cause), "{reports:#}");
    }
    assert_eq!((&reports[3]["state"], &reports[3]["version"]), (&json!("locked"), &json!("1.0.0")));
    assert_eq!(fs::read_dir(world.home.path(".config/twmcp/locks")).unwrap().count(), 1);
    assert_eq!(world.installed_versions(), ["1.0.0"]);
    assert_says(&world.wmcp("install note").exits(1), &["unknown server 'note'"]);
}

#[test]
fn no_script_or_build_runs_unless_the_server_allows_it() {
    let mut world = World::new(&format!("{NOTES}{CLOCK}"));
    world.publish("@acme/notes", "2.0.0", json!({ "needs_script": true }));
    world.publish("clock", "2.0.0", json!({ "source_only": true }));
    for name in ["notes", "clock"] {
        assert_says(
            &world.wmcp(&format!("install {name}")).exits(1),
            &["`install_scripts = true`"],
        );
    }
    world.configure(&format!("{NOTES}install_scripts = true\n{CLOCK}install_scripts = true\n"));
    world.wmcp("install").exits(0);
    assert_eq!([world.version("notes"), world.version("clock")], ["2.0.0", "2.0.0"]);
}

#[test]
fn a_young_release_waits() {
    let mut world = World::new(&format!("{NOTES}{CLOCK}"));
    for name in ["@acme/notes", "clock"] {
        world.publish(name, "2.0.0", json!({ "young": true }));
    }
    assert_says(&world.wmcp("install").exits(0), &["@acme/notes 1.0.0", "clock 1.0.0"]);

    let pinned = format!("{NOTES}{CLOCK}")
        .replace("/notes\"", "/notes@2.0.0\"")
        .replace("\"clock\"", "\"clock@2.0.0\"");
    world.configure(&pinned);
    for name in ["notes", "clock"] {
        assert_says(
            &world.wmcp(&format!("install {name}")).exits(1),
            &["`min_release_age` (3days)"],
        );
    }
    world.configure(&format!("min_release_age = 0\n{pinned}"));
    assert_says(&world.wmcp("install").exits(0), &["@acme/notes 2.0.0", "clock 2.0.0"]);

    world.publish("@acme/notes", "3.0.0", json!({ "undated": true }));
    world.configure(NOTES);
    assert_says(&world.wmcp("install").exits(1), &["gives no date", "`min_release_age`"]);
}

#[test]
fn a_copy_that_the_launcher_would_prefer_is_not_replaced() {
    let world = World::new(&format!("{NOTES}{CLOCK}"));
    world.home.write("project/node_modules/@acme/notes/package.json", "{}");
    world.home.write("uv-tools/clock/receipt", "");
    let run = world.wmcp("install").exits(0);
    assert_says(
        &run,
        &["project/node_modules provides its package", "installed in", "uv-tools/clock"],
    );
    assert!(!world.home.path(".config/twmcp/locks").exists());
}

#[test]
fn a_repositorys_npmrc_counts_only_for_its_own_servers() {
    let local = NOTES.replace("servers.notes", "projects.\"~/project\".servers.local");
    let flagged = NOTES.replace("\"-y\"", "\"--registry=https://me:hunter2222@own.example\"");
    let world = World::new(&format!("{flagged}{local}"));
    world.home.write("project/.npmrc", "registry=https://team.example\r\ngit=./run-me\r\n");
    let npm_calls = |name: &str| {
        world.wmcp(&format!("install {name}")).exits(0);
        let calls = Vec::from_iter(world.calls().into_iter().filter(|it| it["program"] == "npm"));
        assert!(!calls.is_empty());
        calls
    };
    for call in npm_calls("notes") {
        assert_eq!(call["npmrc"], "");
        assert_eq!(call["env"]["npm_config_registry"], "https://me:hunter2222@own.example");
        assert!(!call["args"].to_string().contains("example"));
    }
    assert!(!world.home.read(NOTES_LOCK).contains("example"));
    for call in npm_calls("local") {
        assert_eq!(call["npmrc"], "registry=https://team.example\n");
    }
    assert!(world.installs().iter().all(|install| !install.join(".npmrc").exists()));
}

#[test]
fn an_agent_with_another_package_has_another_lock() {
    let overrides = "overrides.codex.args = [\"below\"]\noverrides.cursor.args = [\"@acme/notes\"]";
    let mut world = World::new(&format!("{NOTES}{overrides}"));
    world.publish("below", "1.5.0", json!({}));
    assert_says(&world.wmcp("install").exits(0), &["notes (codex) locked below 1.5.0"]);
    world.set_registry(false);
    assert_eq!(world.version("--agent codex notes"), "1.5.0");
    assert_eq!(world.version("--agent cursor notes"), "1.0.0");
}

#[test]
fn an_install_is_whole_after_a_kill_or_two_at_once() {
    let world = World::new(NOTES);
    let begin = || world.command(WMCP, "install").stdout(Stdio::null()).spawn().unwrap();
    let pause = world.home.write("pause", "");
    let mut killed = begin();
    eventually("npm is half done", || world.home.path("paused").exists());
    killed.kill().unwrap();
    killed.wait().unwrap();
    assert!(!world.home.path(NOTES_LOCK).exists());
    assert_eq!(world.installs().len(), 1);

    let both = [begin(), begin()];
    fs::remove_file(pause).unwrap();
    assert!(both.map(|mut it| it.wait().unwrap().success()) == [true, true]);
    assert_eq!(world.installs().len(), 1);
    assert_eq!(world.version("notes"), "1.0.0");
}

#[test]
fn another_node_or_python_gets_another_install() {
    let world = World::locked(&format!("{NOTES}{CLOCK}"));
    let files = || ["notes", "clock"].map(|name| world.about(name)["file"].take());
    let first = files();
    world.home.write("bin/node-version", "22.9.0");
    assert_eq!(files(), first);

    world.home.write("bin/node-version", "24.0.0");
    fs::remove_file(world.home.path("python")).unwrap();
    std::os::unix::fs::symlink(world.home.write("python3.13", ""), world.home.path("python"))
        .unwrap();
    let second = files();
    assert!(second[0] != first[0] && second[1] != first[1]);
    assert_eq!(files(), second);
}

#[test]
fn the_history_and_the_status_show_the_locked_version() {
    let world = World::locked("[servers.notes]\ncommand = 'npx'\nargs = ['-y', '@acme/notes']");
    world.about("notes");
    for command in ["log notes --json", "status --json"] {
        let printed = world.wmcp(command).exits(0).stdout.replace(": ", ":");
        assert!(printed.contains(r#""version":"1.0.0""#), "{printed}");
    }
}
