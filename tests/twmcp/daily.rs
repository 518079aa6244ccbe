//! `add`, `remove`, `rename`, `enable`, `disable`, `sync`, `uninstall` and `schema`.

use serde_json::{Value, json};
use testkit::Run;

use crate::projects::{set_up, three_repositories};
use crate::world::*;

const CURSOR: &str = "project/.cursor/mcp.json";

#[test]
fn add_takes_the_forms_that_people_paste() {
    let entry = r#"{"command": "npx", "args": ["-y", "a"], "env": {"API_KEY": "planted"}}"#;
    let toml = "[mcp_servers.a]\ncommand = 'npx'\nargs = ['-y', 'a']\nenv.API_KEY = 'planted'";
    for (line, input) in [
        ("add a -e API_KEY=planted -- npx -y a", String::new()),
        ("add -", format!(r#"{{"mcpServers": {{"a": {entry}}}}}"#)),
        ("add -", format!("\u{feff}```json\r\n{{\"mcp\": {{\"servers\": {{\"a\": {entry}}}}}}}\r\n```")),
        ("add -", format!(r#"{{"a": {entry}}} // a bare map"#)),
        ("add -", format!(r#""a": {entry},"#)),
        ("add -", format!(r#""mcpServers": {{"a": {entry}}}"#)),
        ("add -", r#"{"mcp": {"a": {"type": "local", "command": ["npx", "-y", "a"], "environment": {"API_KEY": "planted"}}}}"#.into()),
        ("add -", toml.into()),
        ("add a -", entry.into()),
        ("add a -", format!(r#"{{"context_servers": {{"other": {entry}}}}}"#)),
        ("add a -", format!(r#"{{"b": {{"command": "b"}}, "a": {entry}}}"#)),
    ] {
        let world = World::default();
        assert_has(&world.piped(line, &input).exits(0).stderr, &["`twmcp compile --all`"]);
        assert_eq!(world.read(DOTENV), "A_API_KEY=planted\n", "{input}");
        assert_eq!(world.preview("cursor"), json!({"a": serde_json::from_str::<Value>(entry).unwrap()}));
    }
    let world = World::default();
    Run::of(world.twmcp("add web https://h/mcp -H").arg("Authorization: Bearer planted")).exits(0);
    assert_eq!(world.read(DOTENV), "WEB_TOKEN=planted\n");
    let said = world
        .piped("add -", r#""b": {"command": "x", "env": {"API_KEY": "", "TOKEN": "<token>"}}"#)
        .exits(0)
        .stderr;
    assert_has(&said, &["`twmcp secret set B_API_KEY`", "`twmcp secret set B_TOKEN`"]);
    world.ok("compile cursor");
}

#[test]
fn a_mistake_changes_nothing() {
    let world = World::new(&format!(
        "{TWO}[projects.'~/project'.servers.b]\ncommand = 'x'\n[projects.'~/else'.servers.far]\ncommand = 'x'"
    ));
    world.ok("compile cursor");
    let before = (world.read(CONFIG), world.agents_files());
    for (line, expected) in [
        ("add a -- x", "has a server 'a' already"),
        ("add c ftp://h", "must start with http"),
        ("add c https://h -H nocolon", "'Name: value'"),
        ("remove a aa", "did you mean 'a'?"),
        ("remove b", "--scope user or --scope local"),
        ("remove a --scope local", "the local scope has no server 'a'"),
        ("remove far", "belongs to the project ~/else"),
        ("rename a b", "there is a server 'b' already"),
        ("rename c d", "unknown server 'c'"),
        ("disable a c", "unknown server 'c'"),
    ] {
        assert_has(&world.fails(line), &[expected]);
    }
    for line in ["add c", "add c https://h -e A=1", "add c -H A:1 -- x"] {
        Run::of(&mut world.twmcp(line)).exits(2);
    }
    assert_has(&world.piped("add -", r#"{"command": "x"}"#).exits(1).stderr, &["twmcp add NAME -"]);
    assert_eq!((world.read(CONFIG), world.agents_files()), before);
}

#[test]
fn edits_keep_comments_and_layout_and_a_rename_follows() {
    let text = |name: &str| {
        let text = "\u{feff}# Mine\n[servers.NAME] # why\ncommand='x'  # how\n\n[servers.b]\ncommand='y'\n\n[servers.NAME.env]\nV='a'\n\n\
                    [profiles]\nwork = [\"NAME\", 'b'] # few\n\n[projects.'~/project']\nservers.NAME.enabled = true\n";
        text.replace("NAME", name).replace('\n', "\r\n")
    };
    let world = World::new(&text("a"));
    world.ok("compile cursor --select a");
    world.resave(CURSOR, |it| it["mcpServers"]["a"]["own"] = 1.into());
    assert_has(&world.ok("rename a new").stderr, &["(+ new, - a)"]);
    assert_eq!(world.read(CONFIG), text("new"));
    assert_eq!(
        world.servers(CURSOR),
        json!({"new": {"command": "x", "env": {"V": "a"}, "own": 1}})
    );
    world.ok("disable b");
    assert_has(&world.ok("servers").stdout, &["b       stdio  user   no"]);
    world.ok("enable b");
    assert_eq!(world.read(CONFIG), text("new"));
    world.ok("remove new");
    assert_has(&world.read(CONFIG), &["# Mine", "# why", "# how", "work = ['b'] # few"]);
    assert!(!world.read(CONFIG).contains("new") && world.servers(CURSOR) == json!({}));
}

#[test]
fn one_change_reaches_every_project_on_its_own_route() {
    let world = World::with_secrets(
        "[servers.a]\ncommand = 'x'\nenv.V = '${S}'\n[servers.b]\ncommand = 'x'\n[profiles]\nfew = ['a']",
        "S=one",
    );
    for (folder, flags) in
        [("p", ""), ("q", "--via stdio"), ("r", "--profile few"), ("s", "--select b")]
    {
        world.mkdir(folder);
        world.ok_in(folder, &format!("compile cursor {flags}"));
    }
    let file = |folder| format!("{folder}/.cursor/mcp.json");
    world.ok("sync --check");
    world.write(DOTENV, "S=two");
    assert_has(&world.fails("sync --check"), &["Out of date: cursor → ~/p/.cursor/mcp.json (~ a)"]);
    assert_eq!(world.ok("sync --diff").stdout.matches("@@ a @@").count(), 2);
    world.ok("add c --no-sync -- x");
    assert_eq!(world.holding("two"), [""; 0]);
    assert_has(&world.ok("sync").stderr, &["(~ a, + c)"]);
    assert_eq!(world.holding("two"), [file("p"), file("r")]);
    assert_eq!(
        ["p", "q", "r", "s"].map(|it| world.names(&file(it)).join("")),
        ["abc", "abc", "a", "b"]
    );
    assert_eq!(world.servers(&file("q"))["c"]["args"], json!(["serve", "c"]));
    assert!(!world.path("project/.cursor").exists());
}

#[test]
fn sync_yields_to_the_user_and_to_another_projects_shell() {
    let servers = ["edited", "removed", "stored"]
        .map(|name| format!("servers.{name} = {{ command = 'x', env.V = '${{S}}' }}\n"));
    let world = World::with_secrets(
        &(servers.concat() + "servers.shell = { command = 'x', env.V = '${E:-none}' }"),
        "S=one",
    );
    Run::of(world.twmcp("compile cursor --replace").env("E", "this shell's")).exits(0);
    world.ok("compile zed");
    std::fs::remove_file(world.path("project/.zed/settings.json")).unwrap();
    world.resave(CURSOR, |it| {
        it["mcpServers"]["edited"]["command"] = "mine".into();
        it["mcpServers"]["hand"] = json!({"command": "mine"});
        it["mcpServers"].as_object_mut().unwrap().shift_remove("removed");
    });
    let mut expected = world.servers(CURSOR);
    expected["stored"]["env"]["V"] = "two".into();
    world.write(DOTENV, "S=two");
    for _ in 0..2 {
        let said = Run::of(world.twmcp("sync").env("E", "another's").env("S", "another's"))
            .exits(0)
            .stderr;
        assert_has(
            &said,
            &["leaving 'edited'", "leaving 'removed'", "skipped 'shell'", "not recreating"],
        );
        assert_eq!(world.servers(CURSOR), expected);
    }
    assert!(!world.path("project/.zed/settings.json").exists());
}

#[test]
fn a_server_for_a_project_that_was_never_compiled_arrives_at_once() {
    let world = three_repositories();
    world.ok_in("shop", "import");
    world.ok_in("shop", "compile --all");
    world.ok_in("third", "add --scope local own -e KEY=planted -- own");
    assert_eq!(
        world.holding("planted"),
        [
            CLAUDE,
            "third/.codex/config.toml",
            "third/.cursor/mcp.json",
            "third/.gemini/settings.json"
        ]
    );
    world.ok_in("third", "add --scope project teams -- teams");
    assert_eq!(world.names("third/.mcp.json"), ["teams"]);
    let team = world.read("third/.twmcp.toml");
    world.ok_in("third", "disable teams own");
    assert_eq!(
        (world.holding("teams"), world.read("third/.twmcp.toml")),
        (vec!["third/.twmcp.toml".into()], team)
    );
}

#[test]
fn uninstall_leaves_each_agent_what_it_had() {
    for via in ["direct", "stdio", "http", "hub"] {
        let world = three_repositories();
        let (files, exclude) = (
            Vec::from_iter(world.agents_files().into_keys()),
            world.read("billing/.git/info/exclude"),
        );
        set_up(&world);
        world.ok_in("billing", "add extra -- x");
        for folder in ["shop", "billing"] {
            world.ok_in(folder, &format!("compile --all --via {via}"));
        }
        world.replace_in(&world.dotenv_with("work-1"), "work-1", "work-2");
        let (before, config) = (world.agents_files(), world.read(CONFIG));
        assert_has(
            &world.fails("uninstall"),
            &["Will remove: cursor → ~/.cursor/mcp.json", "--yes"],
        );
        assert_eq!(world.agents_files(), before);

        world.ok("uninstall --yes");
        assert_eq!(Vec::from_iter(world.agents_files().into_keys()), files, "{via}");
        assert_eq!(
            (world.read("billing/.git/info/exclude"), world.read(CONFIG)),
            (exclude, config)
        );
        assert_eq!(
            (world.names(CLAUDE), world.names("shop/.cursor/mcp.json")),
            (vec!["github".into()], vec!["slack".into()])
        );
        assert_eq!(world.local_servers("billing")["github"]["env"]["GITHUB_TOKEN"], "work-2");
        assert_eq!((world.holding("wmcp"), world.local_servers("shop")), (vec![], json!({})));
        assert_has(&world.ok("sync").stderr, &["nothing has been compiled"]);
    }
}

#[test]
fn uninstall_of_one_agent_spares_the_others_and_says_what_needs_wmcp() {
    let world = World::default();
    world.give(CLAUDE, json!({"a": {"command": "x"}}));
    world.mkdir(".cursor");
    world.ok("import");
    world.replace_in(CONFIG, "command = \"x\"", "command = \"x\"\ntools = ['t']");
    world.ok("compile --all");
    assert_has(&world.ok("uninstall claude-code --yes").stderr, &["keep wmcp installed for 'a'"]);
    world.ok("remove a");
    assert_eq!((world.names(CLAUDE).len(), world.names(".cursor/mcp.json").len()), (1, 0));
}

#[test]
fn a_secret_from_a_command_is_in_no_file() {
    let world = World::with_secrets(
        "[variables.T]\ncommand = ['./vault', '$x']\n[servers.a]\ncommand = 'sh'\nargs = ['-c', 'echo \"$V\" >~/seen']\nenv.V = '${T}'",
        "",
    );
    world.script(".config/twmcp/vault", r#"touch "$HOME/ran"; [ -e "$HOME/locked" ] && echo planted && echo is locked >&2 && exit 3; echo "planted$1""#);
    for line in ["compile cursor", "sync", "doctor"] {
        world.ok(line);
    }
    assert!(!world.path("ran").exists());
    let entry = &world.servers(CURSOR)["a"];
    assert_eq!(seen_by_server(&world, entry, "/usr/bin:/bin"), "planted$x\n");
    let serve = || world.command(WMCP);
    world.write("seen", "");
    greet(serve().args(["serve", "a"]).env("T", "shell"));
    assert_eq!(world.read("seen"), "planted$x\n");
    world.write("locked", "");
    let said = greet(serve().args(["serve", "a"]));
    assert!(said.contains("is locked") && !said.contains("planted"), "{said}");
    world.write(DOTENV, "T=too");
    assert_has(&world.fails("compile cursor"), &["also has a command"]);
}

#[test]
fn a_dotenv_line_that_only_points_at_a_secret_names_the_right_form() {
    for (command, line, is_sent) in [
        ("x", "T=$(gh auth token)", false),
        ("x", "T=\"op://v/i/f\"", false),
        ("op", "T=op://v/i/f", true),
        ("x", "T='$(a)'", true),
    ] {
        let world = World::with_secrets(
            &format!("servers.a = {{ command = '{command}', env.V = '${{T}}' }}"),
            line,
        );
        let run = Run::of(&mut world.twmcp("compile cursor")).exits(i32::from(!is_sent));
        assert_eq!(run.stderr.contains("[variables.T] command = ["), !is_sent);
    }
}

/// The parser lists a table's keys when it meets one that is like none of them.
#[test]
fn the_schema_has_every_key_and_word_that_the_parser_takes() {
    let world = World::default();
    let schema: Value = serde_json::from_str(&world.ok("schema").stdout).unwrap();
    let server = &schema["definitions"]["server"];
    let values = |key: &str| &schema["properties"][key]["additionalProperties"];
    let auth = &server["properties"]["auth"]["anyOf"][0];
    let listed = |config: String| {
        world.write(CONFIG, &config);
        let said = world.ok("servers").stderr;
        let list = said.split_once("one of: ").unwrap_or_else(|| panic!("{config}: {said}")).1;
        std::collections::BTreeSet::from_iter(list.trim().split(", ").map(str::to_owned))
    };
    for (table, part) in [
        ("", &schema),
        ("[servers.a]", server),
        ("[servers.a.overrides.zed]", &schema["definitions"]["overrides"]),
        ("[servers.a.auth]", auth),
        ("[servers.a.auth.aws]", &auth["properties"]["aws"]),
        ("[servers.a.auth.oauth]", &auth["properties"]["oauth"]),
        ("[projects.'/p']", values("projects")),
        ("[variables.A]", values("variables")),
        ("[agents.zed]", values("agents")),
    ] {
        let properties = part["properties"].as_object().unwrap();
        let keys = properties.keys().filter(|key| *key != "disabled").cloned().collect();
        assert_eq!(listed(format!("{table}\nqqq = 1")), keys, "{table}");
        for (key, words) in properties
            .iter()
            .filter_map(|(key, it)| Some((key, it.get("enum")?)))
            .filter(|it| it.0 != "builtin")
        {
            assert_eq!(
                listed(format!("{table}\n{key} = 'qqq'")),
                serde_json::from_value(words.clone()).unwrap()
            );
        }
    }
    std::fs::remove_file(world.path(CONFIG)).unwrap();
    world.ok("add a -- x");
    assert!(world.read(CONFIG).starts_with("#:schema ./config.schema.json\n"));
    assert_eq!(world.read(".config/twmcp/config.schema.json"), world.ok("schema").stdout);
}

#[test]
fn a_later_repository_of_dotfiles_gets_no_dotenv_file() {
    let world = World::default();
    world.git("init -q");
    world.ok("add a -e TOKEN=one -- x");
    world.ok("add --scope local b -e TOKEN=two -- x");
    world.git("-C ../.config init -q");
    world.git("-C ../.config add -A");
    let added = world.git("-C ../.config ls-files");
    assert!(added.contains("config.toml") && !added.contains(".env"), "{added}");
}
