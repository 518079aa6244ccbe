//! `--windows`, with stand-ins for the Windows programs that WSL can run.

use serde_json::Value;
use testkit::Run;

use crate::world::*;

const ROAMING: &str = "c/Users/José/AppData/Roaming/Claude/claude_desktop_config.json";
/// Starts the command as the real one does: in the named distribution, with none of the caller's
/// variables and no shell.
const WSL: &str = r#"[ "$1 $2 $3 $4 $5" = "-d Debian -u me --exec" ] || exit 9
shift 5
exec /usr/bin/env -i HOME="$HOME" "$@""#;

fn world() -> World {
    let world = World::with_secrets(
        r#"[servers.a]
command = 'show'
args = ['two words', '"$HOME" & %PATH% \']
env.TOKEN = '${S}'
[servers.open]
url = 'https://h/open'
[servers.closed]
url = 'https://h/closed'
headers.Authorization = 'Bearer ${S}'"#,
        "S=planted",
    );
    world.script("bin/show", r#"printf '%s\n' "$TOKEN" "$@" >~/seen"#);
    world.script("windows/wsl.exe", WSL);
    world.mkdir("c/Users/José");
    world
}

fn compile(world: &World, line: &str, windows_path: &str) -> Run {
    let path = format!("{}:{}", world.path("bin").display(), world.path(windows_path).display());
    Run::of(world.twmcp(line).env("PATH", path).env("WSL_DISTRO_NAME", "Debian").env("USER", "me"))
}

#[test]
fn an_entry_starts_its_server_inside_wsl() {
    let world = world();
    world.mkdir("c/Users/José/.cursor");
    world.mkdir(".codex");
    compile(&world, "compile --all --windows-home ../c/Users/José", "none").exits(0);
    let entry = &world.servers(ROAMING)["a"];
    assert_eq!(entry["command"], "wsl.exe");
    let printed = seen_by_server(&world, entry, world.path("windows").to_str().unwrap());
    assert_eq!(printed, "planted\ntwo words\n\"$HOME\" & %PATH% \\\n");

    let cursor = world.servers("c/Users/José/.cursor/mcp.json");
    assert_eq!(
        (&cursor["open"]["url"], &cursor["closed"]["command"]),
        (&Value::from("https://h/open"), &Value::from("wsl.exe"))
    );
    let written: Vec<_> = world
        .files()
        .into_iter()
        .filter(|it| it.starts_with("c/") || it.starts_with("project/"))
        .collect();
    assert_eq!(written.len(), 5, "{written:?}");
    assert!(
        written.iter().all(|file| file.starts_with("c/") && !world.read(file).contains("planted"))
    );
}

#[test]
fn the_profile_and_the_store_apps_folder_are_found() {
    let world = world();
    assert_has(
        &compile(&world, "compile claude-desktop --windows", "none").exits(1).stderr,
        &["--windows-home"],
    );
    compile(
        &world,
        "compile claude-desktop --windows",
        "c/Users/José/AppData/Local/Microsoft/WindowsApps",
    )
    .exits(0);
    std::fs::remove_file(world.path(ROAMING)).unwrap();

    let package = "c/Users/José/AppData/Local/Packages/Claude_pzs8sxrjxfjjc";
    world.mkdir(package);
    world.script("windows/cmd.exe", r"printf '%s\r\n' 'C:\Users\José'");
    world.script("windows/wslpath", r#"[ "$2" = 'C:\Users\José' ] && echo "$HOME/c/Users/José""#);
    compile(&world, "compile claude-desktop --windows --via stdio", "windows").exits(0);
    let file = format!("{package}/LocalCache/Roaming/Claude/claude_desktop_config.json");
    assert_eq!(world.names(&file), ["a", "closed", "open"]);

    assert_has(&world.fails("compile claude-desktop --windows-home ../c"), &["WSL_DISTRO_NAME"]);
}
