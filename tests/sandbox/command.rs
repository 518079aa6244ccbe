//! `twmcp sandbox`, and what the other commands of twmcp make of a sandbox.

use crate::{CONFIG, Run, World, assert_has, for_each_user};

const TEAM: &str = "project/.twmcp.toml";

impl World {
    /// All that it prints. `line` is split at blanks.
    #[track_caller]
    fn sandbox(&self, line: &str) -> String {
        self.sandbox_in("project", line, 0)
    }

    #[track_caller]
    fn sandbox_in(&self, folder: &str, line: &str, code: i32) -> String {
        let words = Vec::from_iter(["twmcp", "sandbox"].into_iter().chain(line.split(' ')));
        let run = Run::of(self.command(&words).current_dir(self.home.path(folder))).exits(code);
        run.stdout + &run.stderr
    }

    fn trust(&self, text: &str) -> String {
        self.home.write(TEAM, self.fill(text));
        self.run(&["twmcp", "trust", "--yes"]).exits(0).stdout
    }
}

#[test]
fn it_turns_a_sandbox_on_adds_grants_and_turns_it_off() {
    let world = World::new(None);
    world.home.write("notes/a", "");
    world.configure("# Mine.\nenv.TOKEN = '${UNSET}'\n\n[servers.t]\ncommand = 'other'");
    let original = world.home.read(CONFIG);
    assert_has(&world.sandbox("s"), &["'s' is sandboxed: no files of yours; no network"]);
    assert_has(&world.home.read(CONFIG), &["sandbox = true", "# Mine."]);

    world.sandbox("s --host a.invalid --read USERS/notes --read .");
    let said = world.sandbox("s --host a.invalid --host *.b.invalid:8443 --write .");
    assert_has(&said, &["reads ~/notes; writes .; reaches a.invalid, *.b.invalid:8443\n"]);
    assert_has(&said, &["    writes ~/project\n", "dotenv files and sockets included"]);
    assert!(!world.sandbox("s").contains("Written"));

    assert_has(&world.sandbox("s --off"), &["'s' is not sandboxed"]);
    assert_eq!(world.home.read(CONFIG), original);
}

#[test]
fn a_typed_path_starts_in_the_current_folder() {
    let world = World::new(None);
    world.home.write("project/a/b/file", "");
    world.configure("");
    let line =
        "s --read file --read .. --read ../.. --read ../../../x --read /usr --read ${HOME}/y";
    let said = world.sandbox_in("project/a/b", line, 0);
    assert_has(&said, &["reads a/b/file, a, ., ../x, /usr, ${HOME}/y;"]);
}

#[test]
fn it_suggests_the_arguments_that_the_server_cannot_see() {
    let world = World::new(None);
    for file in ["notes/a", "project/app.db", "project/s.sh", "project/sub/x"] {
        world.home.write(file, "");
    }
    world.write_config(
        "[servers.s]\ncommand = 'sh'\n\
         args = ['s.sh', '--db=app.db', '${HOME}/notes', '/usr/bin/env', 'absent', '']",
    );
    let said = world.sandbox("s");
    assert_has(&said, &["`twmcp sandbox s --read app.db`", "--read '${HOME}/notes'`"]);
    assert_eq!(said.matches("cannot see").count(), 2, "{said}");
    assert_has(&world.sandbox_in("project/sub", "s", 0), &["'${workspaceFolder}/app.db'"]);
    assert!(!world.sandbox("s --write app.db --read ${HOME}/notes").contains("cannot see"));
}

#[test]
fn a_teams_server_gets_a_refinement_of_yours() {
    let world = World::new(None);
    world.write_config("");
    let team = "[servers.s]\ncommand = 'REACHER'\nsandbox.hosts = ['a.invalid']\n";
    assert_has(&world.trust(team), &["its sandbox: no files of yours; reaches a.invalid"]);
    assert_has(&world.sandbox("s --host b.invalid"), &["reaches a.invalid, b.invalid"]);
    assert_has(&world.home.read(CONFIG), &["[projects.\"~/project\".servers.s"]);
    assert!(!world.home.read(CONFIG).contains("command"));
    assert_has(&world.sandbox("s --off"), &["is not sandboxed"]);
    assert_has(&world.home.read(CONFIG), &["sandbox = false"]);
    assert_eq!(world.home.read(TEAM), world.fill(team));

    world.write_config("");
    assert_has(&world.sandbox("s --scope project --read ."), &["reads .; reaches a.invalid"]);
    assert_has(&world.home.read(TEAM), &["read = [\".\"]"]);
}

#[test]
fn trust_tells_when_a_new_name_takes_a_teams_server_out_of_your_sandbox() {
    let world = World::new(None);
    world.write_config("[projects.'~/project'.servers]\ns.sandbox = true");
    assert!(!world.trust("[servers.s]\ncommand = 'a'").contains("YOUR RESTRICTIONS"));
    assert_has(&world.trust("[servers.t]\ncommand = 'a'"), &["s: there is no such server"]);
}

#[test]
fn a_teams_grants_do_not_spread_to_other_projects() {
    let world = World::new(None);
    world.configure("");
    assert_has(&world.trust("[servers.s]\nsandbox.read = ['~']"), &["its sandbox: reads ~"]);
    assert_has(&world.sandbox("s --host a.invalid"), &["reads ~; reaches a.invalid"]);
    assert_has(&world.sandbox_in("", "s", 0), &["no files of yours; no network"]);
    assert_has(&world.trust("[servers.s]\ncommand = 'x'"), &["NOT sandboxed, though your own is"]);
}

#[test]
fn what_cannot_be_granted_changes_nothing() {
    let world = World::new(None);
    world.configure("[servers.far]\nurl = 'https://a.invalid'");
    let original = world.home.read(CONFIG);
    for (line, code, cause) in [
        ("far", 1, "is a URL"),
        ("absent", 1, "unknown server"),
        ("s --host https://a.invalid", 1, "no scheme or path"),
        ("s --read=", 1, "take a path"),
        ("s --off --read .", 2, "--off takes no"),
    ] {
        assert_has(&world.sandbox_in("project", line, code), &[cause]);
        assert_eq!(world.home.read(CONFIG), original);
    }
}

#[test]
fn it_tells_of_what_would_surprise() {
    let world = World::new(None);
    world
        .configure("overrides.codex.sandbox = false\n[servers.n]\ncommand = 'npx'\nargs = ['pkg']");
    assert_has(&world.sandbox("s"), &["for codex, its overrides decide: no sandbox"]);
    assert_has(&world.sandbox("s --read ~/.config/twmcp"), &["cannot see twmcp's own"]);
    assert_has(&world.sandbox("s --write absent"), &["will not start here", "create it"]);
    let remedy = ["has to be locked", "`wmcp install n`"];
    assert_has(&world.sandbox("n"), &remedy);
    assert_has(&world.run(&["wmcp", "check", "n"]).exits(1).stdout, &remedy);
}

#[test]
fn turning_it_on_takes_an_agents_direct_entry_away() {
    let world = World::new(None);
    world.configure("");
    world.run(&["twmcp", "compile", "claude-code", "--scope", "user", "--via", "direct"]).exits(0);
    let is_direct = || world.home.read(".claude.json").contains("reacher");
    assert!(is_direct());
    world.sandbox("s");
    assert!(!is_direct() && world.home.read(".claude.json").contains("serve"));
}

#[test]
fn the_home_follows_a_new_name_and_a_move() {
    for_each_user(|world| {
        world.serve("sandbox = true").can(&["echo kept > ~/file"]);
        world.sandbox("s --scope local --read .");
        world.run(&["twmcp", "rename", "s", "t"]).exits(0);
        std::fs::rename(world.home.path("project"), world.home.path("moved")).unwrap();
        let run = |words| Run::of(world.command(words).current_dir(world.home.path("moved")));
        run(&["twmcp", "move", "USERS/project"]).exits(0);
        let cat = ["wmcp", "call", "t", "sh", r#"{"text": "cat ~/file"}"#];
        assert_eq!(run(&cat).exits(0).stdout, "kept\n");
    });
}

#[test]
fn no_other_server_of_the_same_name_gets_the_home() {
    for_each_user(|world| {
        let table = "[servers.s]\ncommand = 'REACHER'\nsandbox = true\n";
        let local = table.replace("[servers", "[projects.'~/project'.servers");
        let leaves = |mark: &str| {
            let mut server = world.open(&mut world.command(&["wmcp", "serve", "s"]));
            server.sh(&format!("printf {mark} >> ~/marks; cat ~/marks"))
        };
        let remove = |scope| world.run(&["twmcp", "remove", "s", "--scope", scope]).exits(0).stderr;
        world.write_config(table);
        assert_eq!(leaves("user"), "user");
        world.trust(table);
        assert_eq!(leaves("team"), "team");
        remove("project");
        assert_eq!(leaves("+"), "user+");

        world.write_config(&format!("{table}{local}"));
        assert_eq!(leaves("local"), "local");
        world.trust(table);
        remove("local");
        assert_eq!(leaves("team"), "team");
        remove("project");

        let said = remove("user");
        let kept = said.lines().find_map(|it| it.split_once("has saved stays in ~/")).unwrap().1;
        assert_eq!(world.home.read(&format!("{kept}/marks")), "user+");
        world.write_config(table);
        assert_eq!(leaves("next"), "next");
    });
}

#[test]
fn doctor_finds_a_sandboxed_package_without_a_lock() {
    for_each_user(|world| {
        world.configure("sandbox = true");
        world.run(&["twmcp", "doctor"]).exits(0);
        for (more, fix) in [("", "wmcp install n"), ("lock = false", "twmcp edit")] {
            let table = "[servers.n]\ncommand = 'npx'\nargs = ['pkg']\nsandbox = true";
            world.write_config(&format!("{table}\n{more}"));
            assert_has(
                &world.run(&["twmcp", "doctor"]).exits(1).stdout,
                &["has to be locked", fix],
            );
        }
    });
}
