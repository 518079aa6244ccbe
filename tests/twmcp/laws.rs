//! Laws 1 to 5 of `docs/projects.md`, over generated homes with several repositories and agents.

use serde_json::{Map, Value, json};
use testkit::{Rng, Run};

use crate::properties::seeds;
use crate::world::*;

const PROJECTS: [&str; 3] = ["alpha", "beta", "gamma"];
/// Each agent's user file, project file and key.
const AGENTS: [(&str, &str, &str); 4] = [
    (CLAUDE, ".mcp.json", "mcpServers"),
    (".cursor/mcp.json", ".cursor/mcp.json", "mcpServers"),
    (".gemini/settings.json", ".gemini/settings.json", "mcpServers"),
    (".codex/config.toml", ".codex/config.toml", "mcp_servers"),
];
const ROUTES: [&str; 4] = ["direct", "stdio", "http", "hub"];

/// Every entry's command, URL and secret say whose they are, as in `of-alpha`.
struct Home {
    world: World,
    /// The entries that were there first: the file, the keys that lead to one, and the entry.
    originals: Vec<(String, Vec<String>, Value)>,
    tracked: Vec<String>,
}

impl Home {
    fn generate(rng: &mut Rng) -> Home {
        let mut home = Home { world: World::default(), originals: Vec::new(), tracked: Vec::new() };
        home.world.repositories(&PROJECTS);
        home.world.mkdir(".copilot");
        home.world.mkdir(DESKTOP.rsplit_once('/').unwrap().0);
        for (user_file, project_file, key) in AGENTS {
            let mut settings = json!({key: home.servers(rng, user_file, &[key], "user")});
            for project in PROJECTS {
                if user_file == CLAUDE && rng.below(2) == 0 {
                    let root = home.world.real(project);
                    settings["projects"][&root][key] =
                        home.servers(rng, CLAUDE, &["projects", &root, key], project);
                }
                if rng.below(2) == 0 {
                    let file = format!("{project}/{project_file}");
                    let servers = home.servers(rng, &file, &[key], project);
                    home.save(&file, &json!({key: servers}));
                    if rng.below(3) == 0 {
                        home.world.git(&format!("-C ../{project} add {project_file}"));
                        home.tracked.push(file);
                    }
                }
            }
            home.save(user_file, &settings);
        }
        home
    }

    fn servers(&mut self, rng: &mut Rng, file: &str, at: &[&str], owner: &str) -> Value {
        let mut servers = Map::new();
        for name in ["a", "b", "guarded"] {
            let (command, secret) =
                (format!("run-of-{owner}"), format!("secret-of-{owner}-{}", rng.below(2)));
            let (url, is_codex) = (format!("https://of-{owner}/mcp"), file.ends_with(".toml"));
            let mut entry = match rng.below(9) {
                0 => json!({"command": command}),
                1 => json!({"command": command, "args": ["./data", "--token", secret]}),
                2 => json!({"command": command, "args": [], "env": {"API_KEY": secret}}),
                3 if is_codex => json!({"command": command, "env_vars": ["EXPORTED"]}),
                3 => {
                    json!({"command": command, "env": {"EXPORTED": "${EXPORTED}", "API_KEY": secret}})
                }
                4 if is_codex => json!({"url": url, "bearer_token_env_var": "EXPORTED"}),
                4 => {
                    json!({"type": "http", "url": url, "headers": {"Authorization": "Bearer ${EXPORTED}"}})
                }
                5 if is_codex => json!({"url": url, "http_headers": {"X-Key": secret}}),
                5 => json!({"type": "http", "url": url, "headers": {"X-Key": secret}}),
                _ => continue,
            };
            match name {
                "guarded" if is_codex => entry["disabled_tools"] = json!(["drop"]),
                "guarded" if file.contains("gemini") => entry["excludeTools"] = json!(["drop"]),
                "guarded" => continue,
                _ => {}
            }
            let keys = at.iter().chain([&name]).map(|key| key.to_string()).collect();
            self.originals.push((file.into(), keys, entry.clone()));
            servers.insert(name.into(), entry);
        }
        servers.into()
    }

    fn save(&self, file: &str, settings: &Value) {
        match file.ends_with(".toml") {
            true => self.world.write(file, toml::to_string(settings).unwrap() + "\n"),
            false => self.world.write(file, format!("{settings:#}")),
        };
    }

    fn open(&self, file: &str) -> Value {
        let text = self.world.read(file);
        match file.ends_with(".toml") {
            true => serde_json::to_value(text.parse::<toml::Table>().unwrap()).unwrap(),
            false => serde_json::from_str(&text).unwrap(),
        }
    }

    /// Runs a command in every project, starting with any.
    fn everywhere(&self, rng: &mut Rng, line: &str) {
        for project in PROJECTS.iter().cycle().skip(rng.below(3)).take(3) {
            let mut command = self.world.twmcp(line);
            Run::of(command.current_dir(self.world.path(project)).env("EXPORTED", "shell-value"))
                .exits(0);
        }
    }

    /// Every table of servers, with the project that it is for.
    fn tables(&self) -> Vec<(String, String, Value)> {
        let mut tables = Vec::new();
        for file in self.world.agents_files().into_keys().filter(|it| !it.ends_with(".twmcp.toml"))
        {
            let settings = self.open(&file);
            let owner = PROJECTS.into_iter().find(|it| file.starts_with(it)).unwrap_or("user");
            let own = settings.get("mcpServers").or(settings.get("mcp_servers"));
            tables.extend(own.map(|table| (file.clone(), owner.into(), table.clone())));
            for (root, local) in settings["projects"].as_object().into_iter().flatten() {
                tables.push((
                    file.clone(),
                    root.rsplit('/').next().unwrap().into(),
                    local["mcpServers"].clone(),
                ));
            }
        }
        tables
    }

    #[track_caller]
    fn assert_nothing_crosses(&self) {
        for (file, owner, table) in self.tables() {
            for other in PROJECTS.iter().filter(|other| **other != owner) {
                assert!(!table.to_string().contains(other), "{file}, for {owner}: {table}");
            }
        }
        assert_eq!(self.world.holding("shell-value"), [""; 0]);
    }
}

#[test]
fn nothing_crosses_projects_and_no_copy_is_looser() {
    for mut rng in seeds(10) {
        let home = Home::generate(&mut rng);
        let import = *rng.pick(&["import", "import --scope local"]);
        home.everywhere(&mut rng, import);
        for _ in 0..2 {
            let line = format!("compile --all --via {}", rng.pick(&ROUTES));
            home.everywhere(&mut rng, &line);
            home.assert_nothing_crosses();
            for (file, _, table) in home.tables() {
                let entry = table.get("guarded").map(Value::to_string);
                let is_guarded = |it: &String| {
                    ["\"drop\"", "\"serve\"", "//localhost"].iter().any(|way| it.contains(way))
                };
                assert!(entry.as_ref().is_none_or(is_guarded), "{file}: {entry:?}");
            }
        }
    }
}

#[test]
fn import_then_compile_keeps_every_entry_as_it_was() {
    for mut rng in seeds(15) {
        let home = Home::generate(&mut rng);
        let before = home.world.agents_files();
        let import = *rng.pick(&["import", "import --scope local"]);
        home.everywhere(&mut rng, import);
        home.everywhere(&mut rng, "compile --all");
        home.assert_nothing_crosses();
        for (file, keys, entry) in &home.originals {
            let now = keys.iter().fold(home.open(file), |mut table, key| table[key].take());
            assert_eq!(now, *entry, "{file}: {keys:?}\n{}", home.world.read(CONFIG));
        }
        for file in &home.tracked {
            assert_eq!(home.world.read(file), before[file]);
        }
        let config = home.world.read(CONFIG);
        home.everywhere(&mut rng, import);
        home.everywhere(&mut rng, "compile --all --check");
        home.world.ok("sync --check");
        assert_eq!(home.world.read(CONFIG), config);
    }
}

#[test]
fn a_tracked_file_gains_nothing_of_this_user_or_machine() {
    for mut rng in seeds(8) {
        let home = Home::generate(&mut rng);
        let (world, before) = (&home.world, home.world.agents_files());
        home.everywhere(&mut rng, "import --scope project");
        for project in PROJECTS.iter().filter(|it| world.path(it).join(".twmcp.toml").exists()) {
            assert!(!world.read(&format!("{project}/.twmcp.toml")).contains("secret-of"));
            world.ok_in(project, "trust --yes");
        }
        for route in ROUTES {
            home.everywhere(&mut rng, &format!("compile --all --via {route}"));
            home.assert_nothing_crosses();
            for file in &home.tracked {
                for private in
                    ["of-user", "secret-of", "PATH", "/wmcp", "localhost", &world.real("")]
                {
                    let (now, first) = (world.read(file), &before[file]);
                    assert!(
                        now.matches(private).count() <= first.matches(private).count(),
                        "{route}: {now}"
                    );
                }
            }
        }
    }
}

#[test]
fn what_is_ours_can_be_updated_and_taken_back_whatever_else_was_saved() {
    for mut rng in seeds(10) {
        let home = Home::generate(&mut rng);
        let world = &home.world;
        home.everywhere(&mut rng, "import");
        home.everywhere(&mut rng, "compile --all");
        let mut saved = Vec::from_iter(
            world.agents_files().into_keys().filter(|it| !home.tracked.contains(it)),
        );
        saved.retain(|_| rng.below(2) == 0);
        for file in &saved {
            let mut settings = home.open(file);
            settings["login"] = "saved-since".into();
            home.save(file, &settings);
        }
        // An entry that its own agent hides behind another of the same name is not imported.
        let left = |text| {
            let is_hidden = |file: &String| file.ends_with("/.mcp.json");
            Vec::from_iter(
                world
                    .holding(text)
                    .into_iter()
                    .filter(|it| !home.tracked.contains(it) && !is_hidden(it)),
            )
        };
        for file in world.files().iter().filter(|file| file.ends_with(".env")) {
            world.write(file, world.read(file).replace("secret-of", "rotated-of"));
        }
        world.ok("sync");
        home.assert_nothing_crosses();
        assert_eq!(left("secret-of"), [""; 0]);
        world.write(CONFIG, "scope = 'user'");
        world.ok("sync");
        assert_eq!((left("of-"), world.holding("saved-since")), (vec![], saved));
    }
}
