//! Sandboxed servers, on files and listeners that these tests set up.
#![cfg(target_os = "linux")]

mod command;
mod files;
mod network;
mod running;

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use serde_json::json;
use testkit::{Client, Run, Sandbox as Scratch, assert_has, has_bubblewrap, skip, test_server};

const CONFIG: &str = ".config/twmcp/config.toml";
const NOBODY: u32 = 65534;

/// A home with a project, and the programs where any user can run them.
struct World {
    home: Scratch,
    programs: Scratch,
    /// Whom commands run as, if not as we do.
    user: Option<u32>,
}

/// Runs a test as we are, and if that is root, as an ordinary user too.
fn for_each_user(test: impl Fn(&World)) {
    if !has_bubblewrap() {
        return;
    }
    test(&World::new(None));
    if fs::metadata("/proc/self").unwrap().uid() == 0 {
        test(&World::new(Some(NOBODY)));
    }
}

impl World {
    fn new(user: Option<u32>) -> World {
        let world = World { home: Scratch::default(), programs: Scratch::default(), user };
        fs::set_permissions(world.programs.home(), fs::Permissions::from_mode(0o755)).unwrap();
        let built = [
            env!("CARGO_BIN_EXE_wmcp"),
            env!("CARGO_BIN_EXE_twmcp"),
            env!("CARGO_BIN_EXE_wmcp-http"),
        ];
        for file in built.map(PathBuf::from).into_iter().chain([test_server("reacher")]) {
            let copy = world.programs.home().join(file.file_name().unwrap());
            if fs::hard_link(&file, &copy).is_err() {
                // In a process of its own: a file that we had open for writing might not run.
                Run::of(Command::new("cp").args([&file, &copy])).exits(0);
            }
        }
        world.home.write("project/.git/HEAD", "ref: refs/heads/main\n");
        world
    }

    /// In `text`, `REACHER` is the stand-in's path and `USERS/` is below the user's home.
    fn fill(&self, text: &str) -> String {
        let home = format!("{}/", self.home.home().display());
        text.replace("REACHER", self.programs.path("reacher").to_str().unwrap())
            .replace("USERS/", &home)
    }

    /// The stand-in as the server `s`, with these further lines.
    fn configure(&self, more: &str) {
        self.write_config(&format!("[servers.s]\ncommand = 'REACHER'\n{more}\n"));
    }

    fn write_config(&self, text: &str) {
        let draft = self.home.write(".config/twmcp/draft", self.fill(text));
        fs::rename(draft, self.home.path(CONFIG)).unwrap();
    }

    fn script(&self, from_home: &str, text: &str) {
        let draft = self.home.write(&format!("{from_home}.draft"), self.fill(text));
        Run::of(Command::new("install").args([draft, self.home.path(from_home)])).exits(0);
    }

    fn link(&self, from_home: &str, target: &str) {
        let link = self.home.path(from_home);
        fs::create_dir_all(link.parent().unwrap()).unwrap();
        std::os::unix::fs::symlink(self.fill(target), link).unwrap();
    }

    /// The first word is one of our programs.
    fn command(&self, words: &[&str]) -> Command {
        let mut command = self.home.command(self.programs.home().join(words[0]));
        command.args(words[1..].iter().map(|word| self.fill(word)));
        if let Some(user) = self.user {
            let owner = format!("{user}:{user}");
            // A running server's files may come and go meanwhile.
            Run::of(Command::new("chown").args(["-hR", &owner]).arg(self.home.home()));
            command.uid(user).gid(user);
        }
        command
    }

    fn run(&self, words: &[&str]) -> Run {
        Run::of(&mut self.command(words))
    }

    fn serve(&self, more: &str) -> Server<'_> {
        self.configure(more);
        self.open(&mut self.command(&["wmcp", "serve", "s"]))
    }

    fn open(&self, command: &mut Command) -> Server<'_> {
        Server { client: Client::stdio(command).open("2025-11-25", json!({})), world: self }
    }

    /// Why `wmcp call` fails with these lines in the server's table.
    #[track_caller]
    fn refusal(&self, more: &str) -> String {
        self.configure(more);
        self.run(&["wmcp", "call", "s", "sh"]).exits(1).stderr
    }
}

struct Server<'a> {
    client: Client,
    world: &'a World,
}

impl Server<'_> {
    /// The text of a result, or of a failed one.
    #[track_caller]
    fn call(&mut self, tool: &str, to: impl ToString, text: &str) -> Result<String, String> {
        let [to, text] = [&to.to_string(), text].map(|it| self.world.fill(it));
        let reply = self.client.call(tool, json!({ "to": to, "text": text }));
        let content = reply["result"]["content"].as_array().unwrap_or_else(|| panic!("{reply}"));
        let text = Vec::from_iter(content.iter().filter_map(|it| it["text"].as_str())).join("\n");
        if reply["result"]["isError"] == true { Err(text) } else { Ok(text) }
    }

    #[track_caller]
    fn sh(&mut self, script: &str) -> String {
        self.call("sh", "", script).unwrap()
    }

    #[track_caller]
    fn can(&mut self, scripts: &[&str]) {
        for script in scripts {
            assert_eq!(self.call("sh", "", script).err(), None, "{script}");
        }
    }

    #[track_caller]
    fn cannot(&mut self, scripts: &[&str]) {
        for script in scripts {
            assert_eq!(self.call("sh", "", script).ok(), None, "{script}");
        }
    }
}
