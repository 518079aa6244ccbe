//! `twmcp secret`, and whose value a server gets.

use serde_json::{Value, json};
use testkit::Run;

use crate::world::*;

const CURSOR: &str = ".cursor/mcp.json";
const MINE: &str = "scope = 'user'\n[servers.mine]\ncommand = 'x'\nenv.V = '${KEY}'\n";
const DB: &str = "[servers.db]\ncommand = 'db'\nenv.URL = '${DB_URL}'\n";

fn listing(world: &World) -> Value {
    serde_json::from_str(&world.ok("secret list --json").stdout).unwrap()
}

#[test]
fn set_stores_any_value_and_syncs() {
    let world = World::new(MINE);
    assert_has(&world.fails("compile cursor"), &["run `twmcp secret set KEY`"]);
    world.piped("secret set KEY", "planted\n").exits(0);
    world.ok("compile cursor");
    for value in ["planted 'a' \"b\" # $(c) \\", "planted\nsecond line"] {
        let said = world.piped("secret set KEY", &format!("{value}\r\n")).exits(0).stderr;
        assert!(said.contains("restore --forget") && !said.contains("planted"), "{said}");
        assert_eq!(world.servers(CURSOR)["mine"]["env"]["V"], value);
    }
    assert_eq!(world.mode(DOTENV), 0o600);
}

#[test]
fn an_unused_name_is_answered_with_the_used_ones_nearest_first() {
    let world = World::new(&format!("{DB}env.T = '${{GITHUB_PERSONAL_ACCESS_TOKEN}}'"));
    for name in ["GITHUB_TOKEN", "GITHUB_TOKENS"] {
        assert_has(
            &world.piped(&format!("secret set {name}"), "x").exits(0).stderr,
            &["yet; servers here use GITHUB_PERSONAL_ACCESS_TOKEN, DB_URL\n"],
        );
    }
}

#[test]
fn a_value_is_never_taken_from_the_command_line_or_quoted() {
    let world = World::new(MINE);
    for line in ["set KEY planted", "set KEY=planted", "remove planted-x", "planted", "set KEY"] {
        let run = world.piped(&format!("secret {line}"), "\n");
        assert!(run.code != Some(0) && !run.stderr.contains("planted"), "{run:?}");
    }
    assert!(!world.path(DOTENV).exists());
}

#[test]
fn a_teams_value_stays_in_its_project() {
    let world = World::with_secrets("", "DB_URL=general");
    for team in ["project", "other"] {
        world.write(&format!("{team}/.twmcp.toml"), DB);
    }
    world.piped("secret set DB_URL", "planted").exits(0);
    assert_has(&world.ok("trust --yes").stdout, &["DB_URL: from ~/.config/twmcp/projects/"]);
    assert_eq!(world.preview("cursor")["db"]["env"]["URL"], "planted");
    assert_eq!(world.read(DOTENV), "DB_URL=general");
    assert_has(&world.run_in("other", "trust --yes").stdout, &["DB_URL: YOUR OWN"]);

    world.ok("secret remove DB_URL");
    assert_has(&world.fails("compile cursor"), &["DB_URL is not set for this project"]);
    assert_has(&world.fails("secret remove DB_URL"), &["--scope user"]);
    world.piped("secret set DB_URL --scope user", "changed").exits(0);
    assert_eq!(world.read(DOTENV), "DB_URL=changed\n");
}

#[test]
fn list_names_every_source_and_no_value() {
    let world = World::with_secrets(
        "[variables.RUN]\ncommand = ['x']\n[servers.b]\ncommand = 'b'\nenv_file = 'b.env'\n\
         [servers.a]\ncommand = 'a'\nargs = ['${KEY}', '${RUN}', '${NONE}', '${HOME}']",
        "KEY=planted\nIDLE=planted",
    );
    world.write(".config/twmcp/b.env", "OWN=planted");
    let general = "~/.config/twmcp/secrets.env";
    assert_eq!(
        listing(&world),
        json!([
            {"name": "IDLE", "source": general, "servers": []},
            {"name": "KEY", "source": general, "servers": ["a"]},
            {"name": "NONE", "source": "not set", "servers": ["a"]},
            {"name": "OWN", "source": "~/.config/twmcp/b.env", "servers": ["b"]},
            {"name": "RUN", "source": "command", "servers": ["a"]},
        ])
    );
    world.piped("secret set OWN", "new").exits(0);
    assert_eq!(world.read(".config/twmcp/b.env"), "OWN=new\n");
    assert_has(&world.piped("secret set RUN", "new").exits(1).stderr, &["has a command"]);
}

#[test]
fn remove_takes_every_line_of_a_name_and_no_other() {
    let dotenv = "# mine\r\nexport KEY='a\r\nb' # old\r\nKEYS=1\r\n  KEY=c";
    let world = World::with_secrets("", dotenv);
    world.ok("secret remove KEY");
    assert_eq!(world.read(DOTENV), "# mine\r\nKEYS=1\r\n");
}

#[test]
fn remove_takes_the_value_out_of_agents_files_and_set_brings_the_entry_back() {
    let config = format!("{MINE}[servers.other]\ncommand = 'y'");
    let world = World::with_secrets(&config, "KEY=planted");
    world.ok("compile cursor");
    world.resave(CURSOR, |it| it["mcpServers"]["mine"]["note"] = "kept".into());
    assert_has(&world.ok("secret remove KEY").stderr, &["twmcp secret set KEY", "(- mine)"]);
    assert_eq!(world.names(CURSOR), ["other"]);
    world.ok("sync");
    world.piped("secret set KEY", "new").exits(0);
    let entry = &world.servers(CURSOR)["mine"];
    assert_eq!((&entry["env"]["V"], &entry["note"]), (&json!("new"), &json!("kept")));
}

#[test]
fn the_shell_wins_only_in_a_compile_which_says_so() {
    let world = World::with_secrets(MINE, "KEY=stored");
    let run = |line| Run::of(world.twmcp(line).env("KEY", "shell")).exits(0).stderr;
    for _ in 0..2 {
        assert_has(&run("compile cursor"), &["shell's value wins", "KEY"]);
        assert_eq!(world.servers(CURSOR)["mine"]["env"]["V"], "shell");
    }
    Run::of(
        world
            .twmcp("secret set KEY")
            .env("KEY", "shell")
            .stdin(std::fs::File::open(world.write("input", "new")).unwrap()),
    )
    .exits(0);
    assert_eq!(world.servers(CURSOR)["mine"]["env"]["V"], "new");
}

#[test]
fn a_bare_name_gets_the_servers_in_front() {
    let world = World::default();
    let env = json!({"API_KEY": "planted-1", "GITHUB_TOKEN": "planted-2"});
    world.give(CURSOR, json!({"tracker": {"command": "x", "env": env}}));
    world.ok("import");
    assert_has(&world.ok("add wiki -e TOKEN -- y").stderr, &["`twmcp secret set WIKI_TOKEN`"]);
    assert_eq!(world.read(DOTENV), "TRACKER_API_KEY=planted-1\nGITHUB_TOKEN=planted-2\n");
}

#[test]
fn a_teams_new_server_never_leans_on_a_general_value() {
    let world = World::with_secrets("", "DB_TOKEN=planted");
    world.git("init -q");
    world.ok("add --scope project db -e TOKEN=planted -- db");
    assert_eq!(world.preview("cursor")["db"]["env"]["TOKEN"], "planted");
}

#[test]
fn each_repositorys_servers_go_to_its_own_team() {
    let world = World::default();
    world.repositories(&["alpha", "beta"]);
    for team in ["alpha", "beta"] {
        world.give(&format!("{team}/.mcp.json"), json!({team: {"command": team}}));
    }
    world.ok("import --scope project ../alpha/.mcp.json ../beta/.mcp.json");
    assert_eq!(world.holding("[servers.alpha]"), ["alpha/.twmcp.toml"]);
    assert_eq!(world.holding("[servers.beta]"), ["beta/.twmcp.toml"]);
}

#[test]
fn a_missing_dotenv_file_stops_only_the_servers_that_need_it() {
    let plain = "[servers.plain]\ncommand = 'x'\nargs = ['${LEVEL:-info}']";
    let world = World::new(&format!("env_file = 'secrets.env'\n{MINE}{plain}"));
    let said = Run::of(&mut world.twmcp("compile cursor")).exits(1).stderr;
    assert_has(&said, &["secrets.env does not exist", "twmcp secret set KEY"]);
    assert_eq!(world.names(CURSOR), ["plain"]);
}
