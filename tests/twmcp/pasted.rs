//! What READMEs give: `mcp add` lines, sample values, and commands for Windows.

use agents::shell;
use serde_json::{Value, json};
use testkit::{Rng, Run};

use crate::properties::seeds;
use crate::world::*;

/// The config's tables, after this text was pasted into an empty one.
fn tables_after(text: &str) -> (Value, String) {
    let world = World::default();
    let said = world.piped("add -", text).exits(0).stderr;
    let config: Value = toml::from_str(&world.read(CONFIG)).unwrap();
    let mut servers = config["servers"].clone();
    for table in servers.as_object_mut().unwrap().values_mut() {
        table.as_object_mut().unwrap().retain(|key, it| key != "secrets" && it != "stdio");
    }
    (servers, said)
}

#[test]
fn each_agents_add_line_gives_its_server() {
    let npx = |more: &[&str]| json!({"command": "npx", "args": ([&["-y", "p"], more].concat())});
    let http = json!({"type": "http", "url": "https://h.test/mcp"});
    let with = |mut table: Value, key: &str, value: Value| {
        table[key] = value;
        table
    };
    for (line, expected) in [
        ("$ claude mcp add s -- npx -y p", npx(&[])),
        ("claude mcp add s npx -y p --port 1", npx(&["--port", "1"])),
        (
            "\u{feff}```sh\r\n# Add it\r\nclaude mcp add \\ \r\n  s -- npx `\r\n -y p\r\n```\r\n",
            npx(&[]),
        ),
        ("claude mcp add s -- cmd /c npx -y p", npx(&[])),
        (
            "claude mcp add -e A=1 B='x y' s -- npx -y p",
            with(npx(&[]), "env", json!({"A": "1", "B": "x y"})),
        ),
        (
            "claude mcp add s -- npx -y p $(pwd) ~/x \"a$B\" 'c$d'",
            npx(&["${workspaceFolder}", "${HOME}/x", "a${B}", "c$d"]),
        ),
        (
            "claude mcp add s -- npx -y p --api-key <your api key>",
            npx(&["--api-key", "${S_API_KEY}"]),
        ),
        ("claude mcp add --transport=http s https://h.test/mcp", http.clone()),
        (
            "claude mcp add-json s '{\"type\":\"http\",\n\"url\":\"https://h.test/mcp\"}'",
            http.clone(),
        ),
        (
            "claude mcp add -t http -H \"Authorization: Bearer $T\" s https://h.test/mcp",
            with(http.clone(), "headers", json!({"Authorization": "Bearer ${T}"})),
        ),
        (
            "claude mcp add -t http --client-id c --client-secret --callback-port 80 s https://h.test/mcp",
            with(
                http.clone(),
                "auth",
                json!({"oauth": {"client_id": "c", "client_secret": "${S_CLIENT_SECRET}", "callback_port": 80}}),
            ),
        ),
        (
            "claude mcp add -thttp -H\"Authorization: Bearer $T\" s https://h.test/mcp",
            with(http.clone(), "headers", json!({"Authorization": "Bearer ${T}"})),
        ),
        ("codex mcp add s npx -y p --env A=1", npx(&["--env", "A=1"])),
        (
            "codex mcp add s --url https://h.test/mcp --bearer-token-env-var T",
            with(http.clone(), "headers", json!({"Authorization": "Bearer ${T}"})),
        ),
        (
            "gemini mcp add s npx -y p -e A=1 -- -e 2",
            with(npx(&["-e", "2"]), "env", json!({"A": "1"})),
        ),
        (
            "gemini mcp add --timeout 5000 s npx -y p --exclude-tools a,b c",
            with(with(npx(&[]), "deny_tools", json!(["a", "b", "c"])), "timeout", json!(5)),
        ),
    ] {
        assert_eq!(tables_after(line).0, json!({"s": expected}), "{line}");
    }
    let (servers, said) = tables_after("gemini mcp add --trust a x && codex mcp add b -- y");
    assert_eq!(servers, json!({"a": {"command": "x"}, "b": {"command": "y"}}));
    assert_has(&said, &["left out", "'trust'"]);
}

#[test]
fn a_line_names_its_layer_unless_the_command_does() {
    let world = World::default();
    world.repositories(&["project"]);
    world.piped("add -", "claude mcp add -s project a -- x").exits(0);
    world.piped("add -s user -", "claude mcp add -s project b -e KEY=planted -- x").exits(0);
    assert_has(&world.read("project/.twmcp.toml"), &["[servers.a]"]);
    assert_has(&world.read(CONFIG), &["[servers.b]"]);
    assert_eq!(world.dotenv_with("planted"), DOTENV);
}

#[test]
fn a_line_that_is_not_clear_is_refused_without_its_values() {
    for (text, cause) in [
        ("claude mcp add s docker run -i -e KEY=planted image", "1: is -e the server's"),
        ("claude mcp add s -e KEY=$(cat planted) -- x", "[variables.NAME]"),
        ("claude mcp add s -- x | tee planted", "a pipe"),
        ("\nclaude mcp add s -e 'KEY=planted -- x", "2: a quote is not closed"),
        ("export KEY=planted\nclaude mcp add s -- x", "1: this is no `mcp add` line"),
        ("claude mcp add --key=planted s -- x", "unknown option --key"),
        ("claude mcp add -kplanted s -- x", "unknown option -k"),
        ("claude mcp add-json s '{\"a\": planted}'", "JSON is not valid"),
        ("claude mcp add s -- x\ncodex mcp add s -- x", "'s' twice"),
        ("codex mcp add s", "a command or a URL"),
    ] {
        let world = World::default();
        let said = world.piped("add -", text).exits(1).stderr;
        assert!(said.contains(cause) && !said.contains("planted"), "{text}: {said}");
        assert_eq!(world.files(), ["input"]);
    }
}

#[rustfmt::skip]
const AWKWARD: &[&str] = &[
    "a", "B=", " ", "$", "$B", "#", "'", "\"", "\\", "é", "😀", "\t", "`", ";", "&&", "|", "<a>", "~",
    "-e", "--", "*", "(", "^",
];

/// One word, with each of its characters quoted in one of the shell's three ways.
fn quoted(rng: &mut Rng, word: &str) -> String {
    let spell = |c: char| match (rng.below(4), c) {
        (0, c) if c != '\'' => format!("'{c}'"),
        (1, '$' | '`' | '"' | '\\') => format!("\"\\{c}\""),
        (1, c) => format!("\"{c}\""),
        (_, c) if c.is_alphanumeric() => format!("{c}{}", rng.pick(&["", "", "\\\n"])),
        (_, c) => format!("\\{c}"),
    };
    String::from_iter(word.chars().map(spell)) + "''"
}

#[test]
fn words_are_those_that_a_shell_finds_and_no_text_panics() {
    let (mut script, mut printed) = (String::new(), String::new());
    for mut rng in seeds(2000) {
        let words = [(); 3].map(|()| rng.text(AWKWARD, 5));
        let gap = *rng.pick(&[" ", "\t ", " \\\n  "]);
        let line = words.each_ref().map(|word| quoted(&mut rng, word)).join(gap);
        assert_eq!(
            shell::commands(&line),
            Ok(vec![shell::Command { line: 1, words: words.to_vec() }]),
            "{line}"
        );
        script += &format!("printf '%s\\n' {line}\n");
        printed += &(words.join("\n") + "\n");

        let noise = rng.text(&[AWKWARD, &["\n", "\r", "$(", "${", "<"]].concat(), 12);
        let lines = match shell::commands(&noise) {
            Ok(commands) => commands.last().map_or(1, |it| it.line),
            Err((line, _)) => line,
        };
        assert!(lines <= noise.split('\n').count(), "{noise}");
    }
    let world = World::default();
    assert_eq!(
        Run::of(world.command("sh").arg(world.write("script", script))).exits(0).stdout,
        printed
    );
}

#[test]
fn any_order_of_flags_gives_the_same_server() {
    let (mut text, mut expected) = (String::new(), json!({}));
    for (number, mut rng) in seeds(300).enumerate() {
        let (name, program) = (format!("s{number}"), *rng.pick(&["claude", "codex", "gemini"]));
        let args = Vec::from_iter(
            (0..=rng.below(3)).map(|_| rng.text(&AWKWARD[6..], 3).replace("<a>", "")),
        );
        let mut words = vec![name.clone()];
        let mut env = json!({});
        for variable in ["A", "B", "C"].into_iter().take(rng.below(3) + 1) {
            let value = rng.text(&["a", " ", "=", "'", "é", ","], 4);
            let pair = quoted(&mut rng, &format!("{variable}={value}"));
            words.insert(
                rng.below(words.len() + 1),
                format!("{}{pair}", rng.pick(&["-e ", "--env ", "--env="])),
            );
            env[variable] = value.into();
        }
        words.extend(["--".into(), "x".into()]);
        words.extend(args.iter().map(|arg| quoted(&mut rng, arg)));
        let (prompt, gap) = (*rng.pick(&["", "$ "]), *rng.pick(&[" ", " \\\n ", " \\\r\n"]));
        text += &format!("{prompt}{program} mcp add {}\n", words.join(gap));
        expected[name] = json!({"command": "x", "args": args, "env": env});
    }
    assert_eq!(tables_after(&text).0, expected);
}

#[test]
fn a_sample_becomes_a_variable_or_is_named() {
    for (pasted, named) in [
        (json!({"command": "x", "env": {"DB_PASSWORD": "changeme"}}), "'DB_PASSWORD'"),
        (json!({"command": "x", "env": {"DB": "postgres://me:password@h/db"}}), "'DB'"),
        (json!({"command": "x", "env": {"SITE": "https://your-site.example.net"}}), "'SITE'"),
        (
            json!({"command": "x", "args": ["--dir=/ABSOLUTE/PATH/TO/dir"]}),
            "'--dir=/ABSOLUTE/PATH/TO/dir'",
        ),
        (
            json!({"command": "x", "args": ["/Users/username/Desktop", "<folder>"]}),
            "Desktop', '<folder>'",
        ),
        (json!({"command": "x", "cwd": "C:\\path\\to\\it"}), "'cwd'"),
        (json!({"url": "https://h.test/<team>/mcp"}), "'url'"),
    ] {
        let said = tables_after(&json!({"s": pasted}).to_string()).1;
        assert_has(&said, &["sample in", named]);
        assert!(!said.contains("changeme"), "{said}");
    }
    let real = json!({"s": {"command": "npx -y p --api-key <your-api-key> --username \"a b\" /srv/paths"}});
    let (servers, said) = tables_after(&real.to_string());
    assert_eq!(
        servers["s"]["args"],
        json!(["-y", "p", "--api-key", "${S_API_KEY}", "--username", "a b", "/srv/paths"])
    );
    assert!(!said.contains("sample"), "{said}");
}

#[test]
fn a_command_for_windows_loses_its_wrapper_here() {
    let world = World::default();
    let script = json!({"command": "cmd", "args": ["/c", "set A=1 && npx p"]});
    world.give(
        ".cursor/mcp.json",
        json!({
            "a": {"command": "cmd", "args": ["/c", "npx", "-y", "p"]},
            "b": {"command": "C:\\Windows\\System32\\cmd.exe", "args": ["/d", "/s", "/C", "npx.cmd -y p"]},
            "c": {"command": "cmd /c npx -y p"},
            "script": script,
        }),
    );
    world.ok("import");
    world.ok("sync");
    let servers = world.servers(".cursor/mcp.json");
    for name in ["a", "b", "c"] {
        assert_eq!(
            [&servers[name]["command"], &servers[name]["args"]],
            [&json!("npx"), &json!(["-y", "p"])]
        );
    }
    assert_eq!(servers["script"], script);
}
