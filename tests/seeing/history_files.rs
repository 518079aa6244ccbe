//! The history's files under many writers, kills, floods, age and a disk that takes nothing.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::Barrier;
use std::time::{Duration, SystemTime};

use serde_json::json;
use testkit::Client;

use crate::{TROUBLE, World, assert_has, assert_row};

const FOLDER: &str = ".local/state/twmcp/activity";

impl World {
    fn files(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.0.path(FOLDER)).into_iter().flatten();
        entries.map(|entry| entry.unwrap().path()).filter(|path| path.is_file()).collect()
    }

    /// All that the history's files hold.
    pub fn stored(&self) -> String {
        self.files().iter().map(|file| fs::read_to_string(file).unwrap()).collect()
    }

    /// The file that calls go to, while there is only one.
    fn segment(&self) -> PathBuf {
        self.files().into_iter().find(|file| file.to_str().unwrap().contains("/events-")).unwrap()
    }

    /// Adds a full segment of calls to the server `old`.
    fn write_old(&self, name: &str, time: &str) -> PathBuf {
        let agent = "x".repeat(10_000);
        let call = json!({
            "time": time, "event": "call", "server": "old", "agent": agent, "outcome": "ok",
        });
        self.0.write(&format!("{FOLDER}/{name}.jsonl"), format!("{call}\n").repeat(100))
    }
}

#[test]
fn fifty_writers_lose_no_answered_call_though_half_are_killed() {
    const CALLS: usize = 120;
    let (world, ready) = (World::new(""), Barrier::new(50));
    // Long names, so that the writers move on to new files together.
    let agent = |number: usize| format!("{number:0120}");
    let write = |number| {
        let mut client = world.agent(&["example", "--agent", &agent(number)]);
        ready.wait();
        let answered = if number % 2 == 0 { CALLS } else { number * 2 };
        (0..answered).for_each(|_| drop(client.text("ping", json!({}))));
        if answered != CALLS {
            client.begin_call("ping", json!({}));
            client.process().kill().unwrap();
            client.process().wait().unwrap();
        }
        answered
    };
    let answered: Vec<_> = std::thread::scope(|scope| {
        let writers: Vec<_> = (0..50).map(|number| scope.spawn(move || write(number))).collect();
        writers.into_iter().map(|writer| writer.join().unwrap()).collect()
    });
    let events = world.log(&[]);
    for (number, answered) in answered.into_iter().enumerate() {
        let name = agent(number);
        let logged = events.iter().filter(|event| event["agent"] == name).count();
        assert!((answered..=answered + number % 2).contains(&logged), "{number}: {logged}");
    }
    assert!(world.files().iter().any(|file| file.to_str().unwrap().ends_with("-1.jsonl")));
    world.configure("[servers.example]\nbuiltin = 'example'");
    assert_eq!(world.status("example")["calls"], events.len());
    for file in world.files() {
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600, "{file:?}");
    }
    assert_eq!(world.log(&["--lines", "7"]), events[events.len() - 7..]);
    assert_eq!(world.wmcp(&["log"]).exits(0).stdout.lines().count(), 100);
}

#[test]
fn half_a_line_costs_no_other_line() {
    let world = World::new("");
    let mut client = world.agent(&["example"]);
    client.text("ping", json!({}));
    let mut segment = File::options().append(true).open(world.segment()).unwrap();
    segment.write_all(b"{\"time\":\"2027-01-04T18:36:51.000000Z\",\"server\":\"caf\xc3").unwrap();
    assert_eq!(world.log(&[]).len(), 1);
    client.text("echo", json!({ "message": "" }));
    assert_eq!(world.log(&["example"])[1]["tool"], "echo");
}

#[test]
fn a_writer_goes_on_when_the_history_is_deleted() {
    let world = World::new("");
    let mut client = world.agent(&["example"]);
    client.text("ping", json!({}));
    fs::remove_dir_all(world.0.path(FOLDER)).unwrap();
    client.text("ping", json!({}));
    assert_eq!(world.log(&[]).len(), 1);
}

#[test]
fn a_flood_of_stderr_has_its_share_and_pushes_out_no_call() {
    let world = World::new(TROUBLE);
    world.agent(&["example"]).text("ping", json!({}));
    let time = world.log(&[])[0]["time"].as_str().unwrap().to_owned();
    for number in 0..55 {
        world.write_old(&format!("stderr-1-{number}"), &time);
    }
    let mut client = world.agent(&["trouble"]);
    client.text("flood", json!({}));
    client.call("die", json!({}));
    assert!(world.stored().len() < 11_000_000);
    assert_eq!(world.log(&["example"]).len(), 1);
    let flood = world.wmcp(&["log", "trouble", "--lines", "6"]).exits(0).stdout;
    assert_has(&flood, &["| (the rest of this minute's lines are left out)", "my last words"]);
}

#[test]
fn lines_go_for_their_age_or_for_room_but_recent_counts_stay() {
    let world = World::new("[servers.old]\ncommand = 'TROUBLE'");
    world.agent(&["example"]).text("ping", json!({}));
    let time = world.log(&[])[0]["time"].as_str().unwrap().to_owned();
    fs::remove_file(world.segment()).unwrap();
    for number in 0..55 {
        world.write_old(&format!("events-1-{number}"), &time);
    }
    let expired = world.write_old("events-2-0", "2020-01-01T00:00:00Z");
    let long_ago = SystemTime::now() - Duration::from_secs(31 * 24 * 3600);
    File::open(&expired).unwrap().set_modified(long_ago).unwrap();

    world.agent(&["example"]).text("ping", json!({}));
    assert!(!expired.exists());
    assert!((30_000_000..40_000_000).contains(&world.stored().len()));
    assert_row(&world.status("old"), json!({ "calls": 5500 }));
    assert_eq!(world.log(&["--lines", "1"])[0]["tool"], "ping");
    assert!(world.log(&["--since", "0s"]).is_empty());
}

#[test]
fn a_disk_that_takes_nothing_fails_no_call() {
    let survives = |mut client: Client| {
        (0..3).for_each(|_| drop(client.text("pid", json!({}))));
        assert_eq!(client.close(), Some(0));
        assert_eq!(client.stderr().matches("the history has a gap").count(), 1);
    };
    // Modes would not stop root, so a file stands where the folder should be.
    let blocked = World::new(TROUBLE);
    blocked.0.write(FOLDER, "");
    survives(blocked.agent(&["trouble"]));

    let limited = World::new(TROUBLE);
    let mut shell = limited.0.command("sh");
    shell.args(["-c", "ulimit -f 0; exec \"$0\" serve trouble", env!("CARGO_BIN_EXE_wmcp")]);
    survives(Client::stdio(&mut shell).open("2025-11-25", json!({})));

    if cfg!(target_os = "linux") {
        let full = World::new(TROUBLE);
        full.agent(&["example"]).text("ping", json!({}));
        let segment = full.segment();
        fs::remove_file(&segment).unwrap();
        std::os::unix::fs::symlink("/dev/full", segment).unwrap();
        survives(full.agent(&["trouble"]));
    }
}
