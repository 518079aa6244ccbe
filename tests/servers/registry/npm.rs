//! `npm` and `npx`.

use std::path::Path;
use std::{env, fs};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ring::digest::{SHA512, digest};
use serde_json::{Value, json};

use crate::{fail, find, hash, home, read_json, server, text, with_needs, write_program};

pub fn npm(args: &[String]) {
    let operands = Vec::from_iter(args[1..].iter().filter(|it| !it.starts_with('-')));
    match &*args[0] {
        "install" => {
            lock(Path::new("."), operands[0], args.iter().any(|it| it.starts_with("--before")))
        }
        "ci" => install(Path::new("."), env::var("npm_config_ignore_scripts").unwrap() == "false"),
        "config" => println!("cache={0}/.npm\nprefix={0}/global", home().display()),
        "view" => {
            let release = resolve(operands[0], false);
            if release["undated"] != true {
                println!("{}", json!({ text(&release, "version"): "2020-01-01T00:00:00Z" }));
            }
        }
        other => fail(&format!("unknown command {other}")),
    }
}

/// Like the real one, it empties the package's folder at each new release.
pub fn npx(args: &[String]) {
    let at = args.iter().position(|it| !it.starts_with('-')).unwrap();
    let name = config::text::hex(&digest(&SHA512, args[at].as_bytes()).as_ref()[..8]);
    let (folder, release) = (home().join(".npm/_npx").join(name), resolve(&args[at], false));
    let package = folder.join("node_modules").join(text(&release, "name"));
    if !package.exists() || read_json(package.join("package.json")) != manifest(&release) {
        let _ = fs::remove_dir_all(&folder);
        fs::create_dir_all(&folder).unwrap();
        lock(&folder, &args[at], false);
        install(&folder, true);
    }
    server::run(&package.join("index.js"), &args[at + 1..]);
}

fn resolve(spec: &str, has_cutoff: bool) -> Value {
    let (name, version) = spec.rsplit_once('@').filter(|it| !it.0.is_empty()).unwrap_or((spec, ""));
    let version = Some(version).filter(|it| !matches!(*it, "" | "latest"));
    find(name, version, has_cutoff).unwrap_or_else(|| fail("npm error code ETARGET"))
}

fn manifest(release: &Value) -> Value {
    json!({ "name": release["name"], "version": release["version"] })
}

fn integrity(release: &Value) -> String {
    format!("sha512-{}", STANDARD.encode(hash(release)))
}

fn lock(folder: &Path, spec: &str, has_cutoff: bool) {
    let top = resolve(spec, has_cutoff);
    let root = json!({ "dependencies": { text(&top, "name"): top["version"] } });
    let mut packages = json!({ "": root });
    for release in with_needs(top, has_cutoff) {
        let name = text(&release, "name");
        let mut entry = json!({
            "version": release["version"],
            "integrity": integrity(&release),
            "bin": { name.rsplit('/').next().unwrap(): "index.js" },
            "hasInstallScript": release["needs_script"] == true,
        });
        if let Some(address) = release.get("from_git") {
            entry["resolved"] = address.clone();
        }
        packages[format!("node_modules/{name}")] = entry;
    }
    fs::write(folder.join("package.json"), root.to_string()).unwrap();
    fs::write(folder.join("package-lock.json"), json!({ "packages": packages }).to_string())
        .unwrap();
}

fn install(folder: &Path, runs_scripts: bool) {
    let lock = read_json(folder.join("package-lock.json"));
    fs::create_dir_all(folder.join("node_modules/.bin")).unwrap();
    for (path, entry) in lock["packages"].as_object().unwrap().iter().skip(1) {
        let name = path.trim_start_matches("node_modules/");
        let release = resolve(&format!("{name}@{}", text(entry, "version")), false);
        if entry["integrity"] != integrity(&release) {
            fail("npm error code EINTEGRITY");
        }
        let package = folder.join(path);
        write_program(&package.join("index.js"), "/usr/bin/env node", &release);
        fs::write(package.join("package.json"), manifest(&release).to_string()).unwrap();
        for (file, content) in release["files"].as_object().into_iter().flatten() {
            fs::write(package.join(file), content.as_str().unwrap()).unwrap();
        }
        if runs_scripts && release["needs_script"] == true {
            fs::write(package.join("built"), "").unwrap();
        }
        let link = folder.join("node_modules/.bin").join(name.rsplit('/').next().unwrap());
        std::os::unix::fs::symlink(format!("../{name}/index.js"), link).unwrap();
        crate::pause_if_asked();
    }
}
