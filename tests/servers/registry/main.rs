//! Stands in for `npm`, `npx`, `node`, `uv`, `uvx` and `python3`, by the name of its symlink.
//!
//! The registry is `~/registry.json`, an array of releases, and is down while that file is missing.
//! Each run is written to `~/calls.log`. `tests/interop/test_locks.py` tries the real programs.

mod npm;
mod server;
mod uv;

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, process, thread};

use ring::digest::{SHA512, digest};
use serde_json::{Value, json};

fn main() {
    let mut args = Vec::from_iter(env::args());
    let program = PathBuf::from(args.remove(0));
    let name = program.file_name().unwrap().to_str().unwrap();
    let npmrc = fs::read_to_string(".npmrc").ok();
    let variables = env::vars().filter(|it| it.0.starts_with("npm_") || it.0.starts_with("UV_"));
    let variables = serde_json::Map::from_iter(variables.map(|(name, value)| (name, value.into())));
    let call = json!({ "program": name, "args": args, "npmrc": npmrc, "env": variables });
    let mut log = File::options().create(true).append(true).open(home().join("calls.log")).unwrap();
    log.write_all(format!("{call}\n").as_bytes()).unwrap();
    match name {
        "npm" => npm::npm(&args),
        "npx" => npm::npx(&args),
        "uv" => uv::uv(&args),
        "node" if args[0] == "-p" => {
            let version = fs::read_to_string(program.with_file_name("node-version")).unwrap();
            println!("{}\n{version}\nx64", program.display());
        }
        "node" | "python3" => server::run(Path::new(&args[0]), &args[1..]),
        _ => fail(&format!("{name} was not expected to run")),
    }
}

fn home() -> PathBuf {
    env::home_dir().unwrap()
}

fn fail(message: &str) -> ! {
    eprintln!("{message}");
    process::exit(1)
}

fn read_json(path: impl AsRef<Path>) -> Value {
    serde_json::from_str(&fs::read_to_string(path).unwrap()).unwrap()
}

/// The last release of that name and version. With a cutoff, none that is marked `young`.
fn find(name: &str, version: Option<&str>, has_cutoff: bool) -> Option<Value> {
    let registry = home().join("registry.json");
    if !registry.exists() {
        fail("ECONNREFUSED");
    }
    let fits = |it: &&Value| {
        it["name"] == name
            && version.is_none_or(|version| it["version"] == version)
            && !(has_cutoff && it["young"] == true)
    };
    read_json(registry).as_array().unwrap().iter().rfind(fits).cloned()
}

/// A release and the one that it `needs`.
fn with_needs(release: Value, has_cutoff: bool) -> Vec<Value> {
    let needed = release["needs"].as_str().and_then(|name| find(name, None, has_cutoff));
    [release].into_iter().chain(needed).collect()
}

fn hash(release: &Value) -> Vec<u8> {
    digest(&SHA512, release.to_string().as_bytes()).as_ref().to_vec()
}

fn text<'a>(release: &'a Value, key: &str) -> &'a str {
    release[key].as_str().unwrap()
}

fn write_program(path: &Path, interpreter: &str, release: &Value) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, format!("#!{interpreter}\n{release}")).unwrap();
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

/// Lets a test act in the middle of an install.
fn pause_if_asked() {
    while home().join("pause").exists() {
        fs::write(home().join("paused"), "").unwrap();
        thread::sleep(Duration::from_millis(10));
    }
}
