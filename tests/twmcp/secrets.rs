//! A secret is found only where it belongs.

use testkit::Run;

use crate::world::*;

const USES_SECRET: &str = "[servers.a]\ncommand = 'x'\nenv.V = '${S}'\n";

#[test]
fn a_file_with_a_secret_is_private() {
    for (fields, private) in [
        ("command = 'x'\nargs = ['${S}']", true),
        ("command = 'x'\nargs = ['${FROM_SHELL}']", true),
        ("command = 'x'\nenv.PGPASSWORD = 'literal'", true),
        ("command = 'x'\nargs = ['--api-key', 'literal']", true),
        ("url = 'https://h/mcp?token=literal'", true),
        ("url = 'https://h'\nheaders.Authorization = 'Bearer ${UNSET:-literal}'", true),
        ("command = 'x'\nargs = ['${HOME}', '${UNSET:-plain}']\nenv.LEVEL = 'info'", false),
    ] {
        let world = World::with_secrets(&format!("[servers.a]\n{fields}"), "S=planted");
        world.write(MCP_JSON, "{}");
        world.chmod(MCP_JSON, 0o644);
        Run::of(world.twmcp("compile claude-code").env("FROM_SHELL", "v")).exits(0);
        assert_eq!(world.mode(MCP_JSON), if private { 0o600 } else { 0o644 }, "{fields}");
    }
}

#[test]
fn a_loosened_mode_is_drift() {
    let world = World::with_secrets(USES_SECRET, "S=planted");
    world.ok("compile claude-code");
    world.chmod(MCP_JSON, 0o644);
    assert_has(&world.fails("compile claude-code --check"), &["Readable by others"]);
    world.ok("compile claude-code");
    assert_eq!(world.mode(MCP_JSON), 0o600);
}

#[test]
fn git_never_sees_it() {
    let world = World::with_secrets(
        &format!("{USES_SECRET}[agents.zed]\nconfig_path = 'a [b]/é*.json'"),
        "S=planted",
    );
    world.git("init -q");
    assert_has(
        &world.ok("compile --all").stderr,
        &[".mcp.json holds secrets, so it was added to", ".git/info/exclude"],
    );
    assert_eq!(world.git("status --porcelain"), "");
    assert!(!world.ok("compile --all").stderr.contains("exclude"));

    world.git("-c user.name=t -c user.email=t@example.com commit -q --allow-empty -m start");
    world.git("worktree add -q ../linked");
    Run::of(world.twmcp("compile cursor").current_dir(world.path("linked"))).exits(0);
    assert_eq!(world.git("-C ../linked status --porcelain"), "");
}

#[test]
fn a_file_that_git_would_take_is_refused() {
    let world = World::with_secrets(USES_SECRET, "S=planted");
    world.git("init -q");
    world.write(MCP_JSON, "{}");
    world.git("add .mcp.json");
    assert_has(
        &world.fails("compile claude-code"),
        &["git tracks it", "git rm --cached .mcp.json", "--via stdio", "--secrets reference"],
    );
    assert_has(&world.alone("compile claude-code").exits(1).stderr, &["git cannot say"]);
    assert_eq!(world.read(MCP_JSON), "{}");
    world.ok("compile claude-code --secrets reference");
    world.ok("compile claude-code --via stdio");

    world.write("project/.gitignore", "!opencode.json\n");
    assert_has(&world.fails("compile opencode"), &["`!` rule", "Remove that rule", "--scope user"]);

    world.write("dotfiles/desktop.json", "{}");
    world.git("-C ../dotfiles init -q");
    world.git("-C ../dotfiles add .");
    world.mkdir(DESKTOP.rsplit_once('/').unwrap().0);
    std::os::unix::fs::symlink(world.path("dotfiles/desktop.json"), world.path(DESKTOP)).unwrap();
    let refusal = world.fails("compile claude-desktop");
    assert!(!refusal.contains("--scope user"), "{refusal}");
    Run::of(world.command("sh").args(["-c", refusal.split('`').nth(1).unwrap()])).exits(0);
    world.ok("compile claude-desktop");
}

#[test]
fn restore_puts_no_secret_into_a_tracked_file() {
    let world = World::with_secrets(USES_SECRET, "S=planted");
    world.ok("compile claude-code");
    world.ok("compile claude-code --via stdio");
    world.git("init -q");
    world.git("add .mcp.json");
    assert_has(&world.fails("restore claude-code"), &["git tracks it"]);
}

#[test]
fn a_diff_hides_old_new_and_foreign_secrets() {
    let config = "[servers.a]\ncommand = 'x'\nargs = ['-v', '${S}']\nenv.V = '${S}'\n\
                  [servers.b]\nurl = 'https://h/${S}/mcp'\n";
    let world = World::with_secrets(config, "S=planted-old");
    world.write(
        "project/.codex/config.toml",
        "api = 'planted' # planted\n[mcp_servers.z]\ncommand = 'z'\nargs = ['--token', 'planted', 'db://u:planted@h']\n\
         env = { ANY = 'planted' }\nhttp_headers = { X = 'planted' }\noauth = { refresh = 'planted' }\n",
    );
    world.ok("compile codex");
    world.write(DOTENV, "S=planted-new");
    for flags in ["", "--replace", "--select none", "--via stdio"] {
        let diff = world.ok(&format!("compile codex --diff {flags}")).stdout;
        assert!(!diff.contains("planted"), "{diff}");
        assert_has(&diff, &["@@ a @@", "-env.V: \"<hidden "]);
    }
    assert_has(
        &world.ok("compile codex --diff").stdout,
        &["-args: [\"-v\",\"<hidden ", "+url: \"https://h/<hidden "],
    );
}

#[test]
fn a_diff_knows_a_servers_own_env_file_and_the_shell_in_any_spelling() {
    let config = "[servers.a]\ncommand = 'x'\nenv_file = 'a.env'\nenv.V = '${S}'\n";
    let world = World::with_secrets(config, "S=stored");
    world.write(".config/twmcp/a.env", "OWN=planted/own");
    let args = ["planted%2Fown", "planted-shell", "visible"];
    world.give(MCP_JSON, serde_json::json!({"z": {"command": "z", "args": args}}));
    let mut command = world.twmcp("compile claude-code --diff --replace");
    let diff = Run::of(command.env("S", "planted-shell")).exits(0).stdout;
    assert!(diff.contains("visible") && !diff.contains("planted"), "{diff}");
}

#[test]
fn no_command_or_failure_shows_a_planted_secret() {
    let sound = "[servers.a]\ncommand = 'x'\nargs = ['${S}']\nenv.TOKEN = 'planted'\n";
    for (config, dotenv, target) in [
        (
            sound,
            "S=planted",
            r#"{"mcpServers": {"z": {"command": "z", "env": {"KEY": "planted"}, "apiKey": "planted"}}}"#,
        ),
        (sound, "S=planted", r#"{"mcpServers": {"z": {"env": {"KEY": planted}}}}"#),
        (sound, "S=planted", r#"{"mcpServers": {"z": {"command": "z", "env": "planted"}}}"#),
        (sound, "S planted", "{}"),
        (sound, "S='planted", "{}"),
        ("[servers.a]\nenv.TOKEN = planted", "", "{}"),
        ("[servers.a]\nenv = 'planted'", "", "{}"),
        ("[servers.a]\nurl = '${S}'", "S=planted", "{}"),
        ("[servers.a]\nurl = 'http://h'\nheaders.X = '${S}'", "S='planted\n'", "{}"),
        ("[servers.a]\ncommand = 'x'\nargs = ['${S}']", "S=${planted}", "{}"),
    ] {
        let world = World::with_secrets(config, dotenv);
        world.write(MCP_JSON, target);
        for line in [
            "compile --all --diff --replace",
            "extract .mcp.json",
            "import --dry-run",
            "import",
            "compile --all --check",
            "compile --all",
            "compile --all --via stdio",
            "compile --all --secrets reference",
            "restore claude-code --list",
            "restore claude-code",
            "servers",
            "agents",
            "profiles",
        ] {
            let run = Run::of(&mut world.twmcp(&format!("-v {line}")));
            assert!(matches!(run.code, Some(0 | 1)), "{run:?}");
            assert!(!(run.stdout + &run.stderr).contains("planted"), "{line}: {config}");
        }
        for file in
            world.files().iter().filter(|it| ![CONFIG, DOTENV, MCP_JSON].contains(&it.as_str()))
        {
            let may_hold = world.mode(file) == 0o600 && !file.ends_with("compiled.json");
            assert!(may_hold || !world.read(file).contains("planted"), "{file}");
        }
    }
}

#[test]
fn a_new_folder_and_a_file_with_the_users_own_secret_are_private() {
    let world = World::with_secrets(USES_SECRET, "S=planted");
    world.ok("compile gemini-cli");
    assert_eq!(world.mode("project/.gemini"), 0o700);

    world.write(CONFIG, TWO);
    world.write(MCP_JSON, r#"{"mcpServers": {"z": {"command": "z", "env": {"TOKEN": "theirs"}}}}"#);
    world.ok("compile claude-code");
    assert_eq!(world.mode(MCP_JSON), 0o600);
}

#[test]
fn a_diff_hides_the_earlier_secret_in_an_entry_that_we_have_no_record_of() {
    let world = World::with_secrets("[servers.a]\ncommand = 'x'\nargs = ['${S}']", "S=rotated");
    world.write(MCP_JSON, r#"{"mcpServers": {"a": {"command": "x", "args": ["planted"]}}}"#);
    for flags in ["", "--via stdio", "--select none", "--secrets reference"] {
        let diff = world.ok(&format!("compile claude-code --diff {flags}")).stdout;
        assert_has(&diff, &[r#"-args: ["<hidden"#]);
    }
}

#[test]
fn git_sees_no_backup_in_a_home_that_is_a_work_tree() {
    let world = World::with_secrets(USES_SECRET, "S=planted");
    world.git("-C .. init -q");
    world.ok("compile claude-code");
    world.ok("compile claude-code --via http");
    let seen = world.git("-C .. ls-files --others --exclude-standard");
    assert_eq!(Vec::from_iter(seen.lines()), [CONFIG, DOTENV]);
}

#[test]
fn a_jujutsu_workspace_is_a_project_that_gets_no_secret() {
    let world = World::with_secrets(USES_SECRET, "S=planted");
    world.git("init -q --bare .jj/repo/store/git");
    assert_has(&world.fails("compile cursor"), &["Jujutsu"]);
    world.write("project/.gitignore", ".cursor\n");
    assert_has(&world.fails("compile cursor"), &["Jujutsu"]);
    world.ok("compile cursor --via stdio");
    assert_eq!(world.holding("planted"), [""; 0]);
    world.mkdir("project/below");
    world.ok_in("project/below", "add --scope local mine -- mine");
    assert_has(&world.read(CONFIG), &["\"~/project\""]);
}
