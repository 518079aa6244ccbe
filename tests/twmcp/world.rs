//! A home with a config, and short ways to run `twmcp` in it.

use std::collections::BTreeMap;
use std::fs;
use std::ops::Deref;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::{Value, json};
pub use testkit::assert_has;
use testkit::{Client, Run, Sandbox};

pub const TWMCP: &str = env!("CARGO_BIN_EXE_twmcp");
pub const WMCP: &str = env!("CARGO_BIN_EXE_wmcp");
pub const CONFIG: &str = ".config/twmcp/config.toml";
pub const DOTENV: &str = ".config/twmcp/secrets.env";
pub const MCP_JSON: &str = "project/.mcp.json";
pub const RECORD: &str = ".local/state/twmcp/compiled.json";
pub const CLAUDE: &str = ".claude.json";
pub const DESKTOP: &str = if cfg!(target_os = "macos") {
    "Library/Application Support/Claude/claude_desktop_config.json"
} else {
    ".config/Claude/claude_desktop_config.json"
};
pub const TWO: &str = "[servers.a]\ncommand = 'one'\n[servers.b]\ncommand = 'two'\n";

#[derive(Default)]
pub struct World(Sandbox);

impl Deref for World {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.0
    }
}

impl World {
    pub fn new(config: &str) -> World {
        let world = World::default();
        world.write(CONFIG, config);
        world
    }

    pub fn with_secrets(config: &str, dotenv: &str) -> World {
        let world = World::new(&format!("env_file = 'secrets.env'\n{config}"));
        world.write(DOTENV, dotenv);
        world
    }

    /// `line` is split at blanks.
    pub fn twmcp(&self, line: &str) -> Command {
        let mut command = self.command(TWMCP);
        command.args(line.split_whitespace());
        command
    }

    #[track_caller]
    pub fn ok(&self, line: &str) -> Run {
        Run::of(&mut self.twmcp(line)).exits(0)
    }

    /// Runs it in a folder below the home folder.
    pub fn run_in(&self, folder: &str, line: &str) -> Run {
        Run::of(self.twmcp(line).current_dir(self.path(folder)))
    }

    /// What it said on stderr, having succeeded there.
    #[track_caller]
    pub fn ok_in(&self, folder: &str, line: &str) -> String {
        self.run_in(folder, line).exits(0).stderr
    }

    /// Kills a run as soon as it has replaced `file`, which it must do.
    #[track_caller]
    pub fn kill_after_write(&self, line: &str, file: &str) {
        let text = self.read(file);
        let mut child = self.twmcp(line).stderr(Stdio::null()).spawn().unwrap();
        while self.read(file) == text && child.try_wait().unwrap().is_none() {
            std::thread::yield_now();
        }
        child.kill().unwrap();
        child.wait().unwrap();
        assert_ne!(self.read(file), text, "`{line}` did not write {file}");
    }

    pub fn piped(&self, line: &str, input: &str) -> Run {
        let file = fs::File::open(self.write("input", input)).unwrap();
        Run::of(self.twmcp(line).stdin(file))
    }

    pub fn repositories(&self, folders: &[&str]) {
        for folder in folders {
            self.git(&format!("init -q ../{folder}"));
        }
    }

    /// Writes a file in which `servers` stand under `mcpServers`.
    pub fn give(&self, file: &str, servers: Value) {
        self.write(file, format!("{:#}", json!({"mcpServers": servers})));
    }

    /// Claude Code's servers for one folder alone.
    pub fn local_servers(&self, folder: &str) -> Value {
        let settings: Value = serde_json::from_str(&self.read(CLAUDE)).unwrap();
        settings["projects"][self.real(folder)]["mcpServers"].clone()
    }

    /// Changes a JSON file as an agent would: by reading it and writing it anew.
    pub fn resave(&self, file: &str, change: impl FnOnce(&mut Value)) {
        let mut settings = serde_json::from_str(&self.read(file)).unwrap();
        change(&mut settings);
        self.write(file, format!("{settings:#}"));
    }

    pub fn replace_in(&self, file: &str, old: &str, new: &str) {
        assert_has(&self.read(file), &[old]);
        self.write(file, self.read(file).replace(old, new));
    }

    /// The text of every file but git's and twmcp's own, by path.
    pub fn agents_files(&self) -> BTreeMap<String, String> {
        let is_own =
            |file: &String| file.contains(".git/") || file.contains("/twmcp/") || file == "input";
        self.files()
            .into_iter()
            .filter(|it| !is_own(it))
            .map(|it| (it.clone(), self.read(&it)))
            .collect()
    }

    /// Those of them that have this text.
    pub fn holding(&self, text: &str) -> Vec<String> {
        self.agents_files()
            .into_iter()
            .filter(|(_, it)| it.contains(text))
            .map(|(file, _)| file)
            .collect()
    }

    /// What it said on stderr, having exited 1 with nothing on stdout.
    #[track_caller]
    pub fn fails(&self, line: &str) -> String {
        let run = Run::of(&mut self.twmcp(line)).exits(1);
        assert_eq!(run.stdout, "");
        run.stderr
    }

    /// Runs a `twmcp` that has no `wmcp` beside it or on PATH.
    pub fn alone(&self, line: &str) -> Run {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(self.home().file_name().unwrap());
        fs::create_dir_all(&folder).unwrap();
        fs::hard_link(TWMCP, folder.join("twmcp")).unwrap();
        let run = Run::of(
            self.command(folder.join("twmcp")).env("PATH", "").args(line.split_whitespace()),
        );
        fs::remove_dir_all(folder).unwrap();
        run
    }

    /// The servers that `agent` would get, in a JSON file.
    #[track_caller]
    pub fn preview(&self, agent_and_flags: &str) -> Value {
        servers_of(&self.ok(&format!("compile --dry-run {agent_and_flags}")).stdout)
    }

    #[track_caller]
    pub fn servers(&self, file: &str) -> Value {
        servers_of(&self.read(file))
    }

    #[track_caller]
    pub fn names(&self, file: &str) -> Vec<String> {
        let mut names = Vec::from_iter(self.servers(file).as_object().unwrap().keys().cloned());
        names.sort();
        names
    }

    /// The real path, as text.
    pub fn real(&self, folder: &str) -> String {
        self.path(folder).canonicalize().unwrap().display().to_string()
    }

    /// The one dotenv file that has this text.
    #[track_caller]
    pub fn dotenv_with(&self, text: &str) -> String {
        let mut found = self.files();
        found.retain(|file| {
            file.starts_with(".config/twmcp/")
                && file.ends_with(".env")
                && self.read(file).contains(text)
        });
        assert_eq!(found.len(), 1, "{text} is in {found:?}");
        found.remove(0)
    }

    pub fn mode(&self, file: &str) -> u32 {
        fs::metadata(self.path(file)).unwrap().permissions().mode() & 0o777
    }

    pub fn chmod(&self, file: &str, mode: u32) {
        fs::set_permissions(self.path(file), fs::Permissions::from_mode(mode)).unwrap();
    }

    pub fn mkdir(&self, folder: &str) {
        fs::create_dir_all(self.path(folder)).unwrap();
    }

    pub fn script(&self, file: &str, body: &str) -> PathBuf {
        // Another thread's fork could hold a file open that we wrote, and keep it from running.
        let source = self.write(&format!("{file}.text"), format!("#!/bin/sh\n{body}\n"));
        Run::of(self.command("cp").arg(source).arg(self.path(file))).exits(0);
        self.chmod(file, 0o755);
        self.path(file)
    }

    #[track_caller]
    pub fn git(&self, line: &str) -> String {
        Run::of(self.command("git").args(line.split_whitespace())).exits(0).stdout
    }

    /// Every file below the home folder, as a path from it.
    pub fn files(&self) -> Vec<String> {
        let (mut files, mut folders) = (Vec::new(), vec![self.home().to_owned()]);
        while let Some(folder) = folders.pop() {
            for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
                match path.is_dir() {
                    true => folders.push(path),
                    false => {
                        files.push(path.strip_prefix(self.home()).unwrap().display().to_string())
                    }
                }
            }
        }
        files.sort();
        files
    }
}

#[track_caller]
pub fn servers_of(text: &str) -> Value {
    let document: Value =
        serde_json::from_str(text).unwrap_or_else(|error| panic!("{error}: {text}"));
    let keys = ["mcpServers", "servers", "mcp", "context_servers", "amp.mcpServers"];
    keys.iter().find_map(|key| document.get(key)).unwrap().clone()
}

pub fn fixture(name: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures").join(name)).unwrap()
}

/// Starts a stdio entry as an agent on a desktop would, and gives what it printed.
fn command_of(world: &World, entry: &Value, search_path: &str) -> Command {
    let mut command = world.command(entry["command"].as_str().unwrap());
    command.env("PATH", search_path).current_dir("/");
    command.args(entry["args"].as_array().into_iter().flatten().map(|arg| arg.as_str().unwrap()));
    for (name, value) in entry["env"].as_object().into_iter().flatten() {
        command.env(name, value.as_str().unwrap());
    }
    command
}

/// Runs an agent's entry, and returns what it prints.
pub fn launch(world: &World, entry: &Value, search_path: &str) -> String {
    Run::of(&mut command_of(world, entry, search_path)).exits(0).stdout
}

/// Greets a server that exits, and returns the error.
pub fn greet(command: &mut Command) -> String {
    let info = json!({"name": "test", "version": "1"});
    let params = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": info});
    let reply = Client::stdio(command).request("initialize", params);
    reply["error"]["message"].as_str().unwrap().to_owned()
}

/// Starts an entry's server as an agent does, and returns what that has written to `~/seen`.
pub fn seen_by_server(world: &World, entry: &Value, search_path: &str) -> String {
    let _ = fs::remove_file(world.path("seen"));
    greet(&mut command_of(world, entry, search_path));
    world.read("seen")
}
