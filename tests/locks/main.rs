//! `wmcp install` and `update`, and the start of a locked server, with stand-ins for npm and uv.
#![cfg(unix)]

mod files;
mod install;
mod saved;
mod team;
mod update;

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};
use testkit::{Client, Run, Sandbox, test_server};

const NOTES: &str =
    "[servers.notes]\ncommand = \"npx\"\nargs = [\"-y\", \"@acme/notes\", \"--flag\"]\n";
const CLOCK: &str = "[servers.clock]\ncommand = \"uvx\"\nargs = [\"clock\", \"--utc\"]\n";
const NOTES_LOCK: &str = ".config/twmcp/locks/notes/package-lock.json";
const CLOCK_LOCK: &str = ".config/twmcp/locks/clock/requirements.txt";

struct World {
    home: Sandbox,
    releases: Vec<Value>,
}

impl World {
    /// With version 1.0.0 of both servers in the registry.
    fn new(config: &str) -> World {
        let mut world = World { home: Sandbox::default(), releases: Vec::new() };
        world.home.write("bin/node-version", "22.1.0");
        for name in ["npm", "npx", "node", "uv", "uvx", "python3"] {
            symlink(test_server("registry"), world.home.path("bin").join(name)).unwrap();
        }
        symlink(world.home.write("python3.12", ""), world.home.path("python")).unwrap();
        world.home.write("project/.git/HEAD", "");
        world.publish("below", "1.0.0", json!({}));
        world.publish("@acme/notes", "1.0.0", json!({ "needs": "below" }));
        world.publish("clock", "1.0.0", json!({ "needs": "below" }));
        world.configure(config);
        world
    }

    /// The same, after `wmcp install`.
    fn locked(config: &str) -> World {
        let world = World::new(config);
        world.wmcp("install").exits(0);
        world
    }

    fn configure(&self, config: &str) {
        self.home.write(".config/twmcp/config.toml", config);
    }

    fn publish(&mut self, name: &str, version: &str, mut release: Value) {
        (release["name"], release["version"]) = (name.into(), version.into());
        self.releases.push(release);
        self.set_registry(true);
    }

    fn set_registry(&self, is_up: bool) {
        let path = self.home.write("registry.json", json!(self.releases).to_string());
        if !is_up {
            fs::remove_file(path).unwrap();
        }
    }

    fn command(&self, program: &str, line: &str) -> Command {
        let mut command = self.home.command(program);
        command.env("PATH", self.home.path("bin")).args(line.split_whitespace());
        command
    }

    fn wmcp(&self, line: &str) -> Run {
        Run::of(&mut self.command(env!("CARGO_BIN_EXE_wmcp"), line))
    }

    fn twmcp(&self, line: &str) -> Run {
        Run::of(&mut self.command(env!("CARGO_BIN_EXE_twmcp"), line))
    }

    fn serve(&self, name: &str) -> Client {
        let mut command = self.command(env!("CARGO_BIN_EXE_wmcp"), &format!("serve {name}"));
        Client::stdio(&mut command).open("2025-11-25", json!({}))
    }

    fn about(&self, name: &str) -> Value {
        serde_json::from_str(&self.wmcp(&format!("call {name} about")).exits(0).stdout).unwrap()
    }

    fn version(&self, name: &str) -> Value {
        self.about(name)["version"].take()
    }

    /// Adds to what `notes` has saved, and returns all of it.
    fn remember(&self, text: &str) -> String {
        let arguments = if text.is_empty() { json!({}) } else { json!({ "text": text }) };
        self.wmcp(&format!("call notes remember {arguments}")).exits(0).stdout.trim().into()
    }

    /// Of the stand-ins, since this was last asked.
    fn calls(&self) -> Vec<Value> {
        let log = fs::read_to_string(self.home.path("calls.log")).unwrap_or_default();
        self.home.write("calls.log", "");
        log.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    fn package_managers_run(&self) -> Vec<String> {
        let programs =
            self.calls().into_iter().map(|call| call["program"].as_str().unwrap().to_owned());
        programs.filter(|it| it != "node" && it != "python3").collect()
    }

    /// The folders in every server's part of `packages/`.
    fn installs(&self) -> Vec<PathBuf> {
        let below =
            |path: PathBuf| fs::read_dir(path).into_iter().flatten().map(|it| it.unwrap().path());
        let stores = below(self.home.path(".local/state/twmcp/packages"));
        let mut all = Vec::from_iter(stores.flat_map(below).filter(|path| path.is_dir()));
        all.sort();
        all
    }

    fn installed_versions(&self) -> Vec<String> {
        let version =
            |path: &PathBuf| Some(path.file_name()?.to_str()?.split('-').next()?.to_owned());
        self.installs().iter().filter_map(version).collect()
    }
}

#[track_caller]
fn assert_says(run: &Run, parts: &[&str]) {
    let text = format!("{}{}", run.stdout, run.stderr);
    let words = Vec::from_iter(text.split_whitespace()).join(" ");
    for part in parts {
        assert!(words.contains(part), "`{part}` is not in:\n{text}");
    }
}
