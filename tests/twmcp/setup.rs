//! `setup` takes a home from nothing to done.

use std::collections::BTreeMap;
use std::process::Command;

use serde_json::{Value, json};
use testkit::stand_in::{Answer, StandIn};
use testkit::{Client, Run};

use crate::terminal::conversing;
use crate::world::*;

const CURSOR: &str = ".cursor/mcp.json";
const TOKEN: &str = "planted-4f9a1c77e0b24d58";

/// A server that starts only with a `NOTES_TOKEN`, if it has an argument.
fn server(world: &World) -> String {
    let body =
        format!("[ -z \"$1\" ] || [ -n \"$NOTES_TOKEN\" ] || exit 3\nexec {WMCP} serve example");
    world.script("bin/server", &body).display().to_string()
}

/// Two agents, each with a server that the other lacks.
fn newcomer() -> World {
    let world = World::default();
    world.repositories(&["project", "else"]);
    let command = server(&world);
    world.give(
        CLAUDE,
        json!({"notes": {"command": command, "args": ["x"], "env": {"NOTES_TOKEN": TOKEN}}}),
    );
    world.give(CURSOR, json!({"plain": {"command": command}}));
    world
}

/// With when it was last written. The history and the catalog are left out.
fn state(world: &World) -> BTreeMap<String, (String, std::time::SystemTime)> {
    let is_kept = |file: &String| {
        !file.contains(".git/") && !file.contains("/state/") && !file.contains(".cache/")
    };
    let of = |file: String| {
        let modified = world.path(&file).metadata().unwrap().modified().unwrap();
        (file.clone(), (world.read(&file), modified))
    };
    world.files().into_iter().filter(is_kept).map(of).collect()
}

#[track_caller]
fn assert_works(world: &World, entry: &Value) {
    let mut command = world.command(entry["command"].as_str().unwrap());
    command.args(entry["args"].as_array().into_iter().flatten().map(|it| it.as_str().unwrap()));
    let env = entry["env"].as_object().into_iter().flatten();
    command.envs(env.map(|(name, value)| (name, value.as_str().unwrap())));
    let mut client = Client::stdio(&mut command).open("2025-11-25", json!({}));
    assert_has(&client.text("echo", json!({"message": "hello"})), &["hello"]);
}

#[test]
fn it_gives_every_agent_every_server_and_an_uninstall_gives_each_its_own() {
    let world = newcomer();
    let before = [CLAUDE, CURSOR].map(|file| world.servers(file));
    let run = world.ok("setup --yes");
    assert_eq!(run.stderr, "");
    assert_has(
        &run.stdout,
        &[
            "Found claude-code and cursor. Setup will:",
            "  write   ~/.config/twmcp/config.toml, ~/.claude.json, ~/.cursor/mcp.json\n",
            "Both servers work",
            "  on demand  2 servers: notes, plain\n",
            "  secrets    1 taken out of agents' files: NOTES_TOKEN\n",
            "$ twmcp restore --forget\n",
            "twmcp uninstall\n",
        ],
    );
    assert_has(&world.read(CONFIG), &["via = \"auto\"\n"]);
    assert_eq!(world.holding(TOKEN), [""; 0]);
    for (file, name) in [(CLAUDE, "plain"), (CURSOR, "notes")] {
        assert_eq!(world.servers(file)[name]["command"], WMCP);
        assert_works(&world, &world.servers(file)[name]);
    }

    let done = state(&world);
    let again = world.ok("setup").stdout;
    assert_has(&again, &["Nothing needs to change", "Both servers work"]);
    assert!(!again.contains("secrets") && !again.contains("Restart"), "{again}");
    assert_eq!(state(&world), done);

    let said = world.ok("uninstall --yes").stderr;
    assert_has(&said, &["~/.claude.json will hold secrets in clear text"]);
    assert!(!said.contains("mcp.json will hold") && !said.contains("locks"), "{said}");
    for (file, before) in [CLAUDE, CURSOR].iter().zip(before) {
        let (name, entry) = before.as_object().unwrap().iter().next().unwrap();
        assert_eq!(world.names(file), [name.as_str()]);
        assert_eq!(world.servers(file)[name]["command"], entry["command"]);
        assert_works(&world, &world.servers(file)[name]);
    }
}

#[test]
fn before_the_answer_nothing_is_written() {
    let world = newcomer();
    let before = (world.files(), state(&world));
    assert_has(&world.ok("setup --dry-run").stdout, &["import  2 servers: notes, plain"]);
    assert_has(&world.run_in("project", "setup").exits(1).stderr, &["--yes"]);
    let (screen, succeeded) = conversing(&world, "setup", &[("Go ahead?", "n\n")]);
    assert!(!succeeded && !screen.contains(TOKEN), "{screen}");
    assert_eq!((world.files(), state(&world)), before);
}

#[test]
fn a_named_route_a_selection_and_the_hub_stay() {
    let world = newcomer();
    world.write(CONFIG, "scope = 'user'\nvia = 'direct'\n");
    world.ok("import");
    world.ok("compile claude-code --select notes");
    world.ok("compile cursor --via hub");
    let before = (world.read(CONFIG), world.agents_files());
    world.ok("setup --yes");
    assert_eq!((world.read(CONFIG), world.agents_files()), before);
}

#[test]
fn in_a_second_repository_it_changes_no_tracked_file_and_trusts_nothing() {
    let world = newcomer();
    world.ok_in("else", "setup --yes");
    let command = server(&world);
    world.give(MCP_JSON, json!({"wiki": {"command": command, "env": {"A": "old"}}}));
    world.give(
        "project/.cursor/mcp.json",
        json!({"own": {"command": command, "env": {"A": "own"}}}),
    );
    world.git("add .mcp.json");
    let tracked = world.read(MCP_JSON);
    let said = world.ok("setup --yes").stdout;
    assert_has(
        &said,
        &["1 server for ~/project: own", "wiki in .mcp.json, since git tracks that file"],
    );
    assert_works(&world, &world.local_servers("project")["own"]);

    world.write(
        "project/.twmcp.toml",
        format!("servers.wiki = {{ command = '{command}', env.A = 'new' }}"),
    );
    world.git("add .twmcp.toml");
    assert_has(
        &world.ok("setup --yes").stdout,
        &[".twmcp.toml is not trusted\n    $ twmcp trust\n"],
    );
    let (screen, _) =
        conversing(&world, "setup", &[("Go ahead?", "y\n"), ("Trust .twmcp.toml?", "y\n")]);
    assert_has(
        &screen,
        &["wiki: runs", "All 4 servers work", "$ twmcp sync --rewrite claude-code/wiki"],
    );
    assert_eq!(world.read(MCP_JSON), tracked);
}

#[test]
fn on_a_fresh_machine_it_asks_for_the_secrets_that_are_missing() {
    let world = World::default();
    world.mkdir(".cursor");
    let command = server(&world);
    let notes =
        format!("command = '{command}', args = ['x'], env.NOTES_TOKEN = '${{NOTES_TOKEN}}'");
    let top = "scope = 'user'\nvia = 'auto'\nenv_file = 'secrets.env'";
    world.write(
        CONFIG,
        format!("{top}\nservers.notes = {{ {notes} }}\nservers.plain.command = '{command}'"),
    );
    let said = world.ok("setup --yes").stdout;
    assert_has(&said, &["1 of 2 servers works", "$ twmcp secret set NOTES_TOKEN\n"]);
    assert_works(&world, &world.servers(CURSOR)["plain"]);

    let typed = format!("{TOKEN}\n");
    let (screen, _) =
        conversing(&world, "setup", &[("Go ahead?", "y\n"), ("Value for NOTES_TOKEN", &typed)]);
    assert!(screen.contains("Both servers work") && !screen.contains(TOKEN), "{screen}");
    assert_works(&world, &world.servers(CURSOR)["notes"]);
}

#[test]
fn a_server_that_fails_and_a_missing_npm_stop_nothing_else() {
    let world = newcomer();
    world.resave(CURSOR, |it| {
        it["mcpServers"]["broken"] =
            json!({"command": server(&world), "args": ["without a token"]});
        it["mcpServers"]["memory"] = json!({"command": "npx", "args": ["-y", "made-up-server"]});
    });
    let run = Run::of(world.twmcp("setup --yes").env("PATH", world.path("bin"))).exits(0);
    let tasks =
        ["'broken' does not work", "$ wmcp check broken\n", "'memory' needs the command npx"];
    assert_has(&run.stdout, &[&["2 of 4 servers work"], &tasks[..]].concat());
    assert!(!run.stdout.contains("  locked"), "{run:?}");
    assert_works(&world, &world.servers(CURSOR)["notes"]);
}

/// The kernel ends the run at the first file that outgrows the limit, so each limit stops it at
/// another write.
#[test]
#[cfg(target_os = "linux")]
fn wherever_it_is_interrupted_every_agent_works_and_a_second_run_finishes() {
    let mut interruptions = 0;
    for limit in [0, 64, 512, 4096, 16384, 32768] {
        let world = newcomer();
        // The largest file is then an agent's, and the last to be written.
        world.resave(CURSOR, |it| it["padding"] = "x".repeat(30_000).into());
        let mut limited: Command = world.command("prlimit");
        limited.args(["--core=0", &format!("--fsize={limit}"), TWMCP, "setup", "--yes"]);
        interruptions += usize::from(!limited.output().unwrap().status.success());
        assert_works(&world, &world.servers(CLAUDE)["notes"]);
        assert_works(&world, &world.servers(CURSOR)["plain"]);
        assert_has(&world.ok("setup --yes").stdout, &["on demand  2 servers"]);
        assert_eq!(world.holding(TOKEN), [""; 0], "{limit}");
        world.ok("uninstall --yes");
        assert_eq!([world.names(CLAUDE), world.names(CURSOR)], [["notes"], ["plain"]], "{limit}");
    }
    assert!(interruptions >= 5, "{interruptions}");
}

#[test]
fn an_imported_rule_that_matches_no_tool_is_a_task() {
    let world = newcomer();
    let permissions = json!({"permissions": {"deny": ["mcp__notes__ech_o"]}});
    world.write(".claude/settings.json", permissions.to_string());
    let said = world.ok("setup --yes").stdout;
    assert_has(&said, &["'notes': `deny_tools` names 'ech_o'", "'echo'", "$ twmcp edit\n"]);
}

#[test]
fn a_sign_in_is_asked_for_by_the_refusal_and_not_by_its_words() {
    let guarded = StandIn::new(|_| Answer::new(401, "").header("WWW-Authenticate", "Bearer"));
    let world = World::default();
    let talker = world.script("bin/talker", "echo 'try wmcp login' >&2; exit 1");
    let servers = json!({
        "guarded": {"url": guarded.url},
        "keyed": {"url": guarded.url, "headers": {"Authorization": format!("Bearer {TOKEN}")}},
        "talker": {"command": talker},
    });
    world.give(CURSOR, servers);
    let said = world.ok("setup --yes").stdout;
    assert_has(&said, &["0 of 2 servers", "$ wmcp login keyed\n", "$ wmcp check talker\n"]);
}

#[test]
fn without_an_agent_it_gives_the_next_step() {
    let said = World::default().ok("setup --yes").stdout;
    assert_has(&said, &["Found no agent. Start each of yours once", "`twmcp compile AGENT`"]);
}
