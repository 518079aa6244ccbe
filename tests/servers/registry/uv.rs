//! `uv`.

use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::{fail, find, hash, home, text, with_needs, write_program};

pub fn uv(args: &[String]) {
    let after = |flag: &str| args.iter().position(|it| it == flag).map(|at| &args[at + 1]);
    let may_build = after("--only-binary").is_none();
    match (&*args[0], &*args[1]) {
        ("tool", "dir") => println!("{}", home().join("uv-tools").display()),
        ("venv", _) => {
            fs::create_dir_all("venv/bin").unwrap();
            fs::write("venv/pyvenv.cfg", "version_info = 3.12.1\n").unwrap();
            std::os::unix::fs::symlink(home().join("python"), "venv/bin/python").unwrap();
        }
        ("pip", "compile") => {
            let has_cutoff = after("--exclude-newer").is_some();
            let asked = fs::read_to_string(&args[2]).unwrap();
            let top = resolve(asked.lines().next().unwrap(), has_cutoff, may_build);
            let lines = with_needs(top, has_cutoff).into_iter().map(|it| requirement(&it));
            fs::write(after("--output-file").unwrap(), String::from_iter(lines)).unwrap();
        }
        ("pip", "sync") => {
            let lock = fs::read_to_string(&args[2]).unwrap();
            for pin in lock.lines().filter(|line| !line.starts_with(' ')) {
                let release = resolve(pin.trim_end_matches([' ', '\\']), false, may_build);
                if !lock.contains(&requirement(&release)) {
                    fail("Hash mismatch");
                }
                let program = Path::new("venv/bin").join(text(&release, "name"));
                write_program(&program, "/usr/bin/env python3", &release);
            }
        }
        other => fail(&format!("unknown command {other:?}")),
    }
}

fn resolve(spec: &str, has_cutoff: bool, may_build: bool) -> Value {
    let (name, version) = spec.split_once("==").map_or((spec, None), |it| (it.0, Some(it.1)));
    match find(name, version, has_cutoff) {
        Some(it) if it["source_only"] == true && !may_build => {
            fail("No solution found: no usable wheels")
        }
        Some(release) => release,
        None => fail("No solution found"),
    }
}

fn requirement(release: &Value) -> String {
    let hash = config::text::hex(&hash(release)[..32]);
    format!(
        "{}=={} \\\n    --hash=sha256:{hash}\n",
        text(release, "name"),
        text(release, "version")
    )
}
