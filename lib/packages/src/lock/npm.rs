//! `package-lock.json`, with the note as one more member.

use serde_json::{Map, Value, json};

use super::{Note, Release, is_plain};

const NOTE: &str = "wmcp";

pub fn read(text: &str) -> Result<(Option<Note>, String, Vec<Release>), String> {
    let mut file: Map<String, Value> =
        serde_json::from_str(text).map_err(|cause| format!("it is not valid JSON: {cause}"))?;
    let note = file.shift_remove(NOTE).and_then(|note| serde_json::from_value(note).ok());
    file.values_mut().for_each(Value::sort_all_objects);
    let packages = file.get("packages").and_then(Value::as_object);
    let packages = packages.ok_or("it has no `packages`, as npm 7 and later write them")?;
    let below = packages.iter().filter(|(path, _)| !path.is_empty());
    let releases = below.map(|(path, entry)| release(path, entry)).collect::<Result<_, _>>()?;
    let body =
        json!({"name": "server", "lockfileVersion": 3, "requires": true, "packages": packages});
    Ok((note, format!("{body:#}\n"), releases))
}

fn release(path: &str, entry: &Value) -> Result<Release, String> {
    let place = path.strip_prefix("node_modules/").filter(|it| it.split('/').all(is_plain));
    let place = place.ok_or_else(|| format!("{path:?} is not a package of a registry"))?;
    let version = entry["version"].as_str().filter(|it| is_plain(it));
    let (Some(version), None, None) = (version, entry.get("resolved"), entry.get("link")) else {
        return Err(format!("{place} comes from git, a URL or a path, not from a registry"));
    };
    let hashes = entry["integrity"].as_str().unwrap_or_default().split_whitespace();
    let hashes: std::collections::BTreeSet<_> =
        hashes.filter(|hash| is_hash(hash)).map(str::to_owned).collect();
    // It comes inside the archive of the package above it, and that has a hash.
    let is_bundled = entry["inBundle"] == true && place.contains("/node_modules/");
    if hashes.is_empty() && !is_bundled {
        return Err(format!("{place} has no hash"));
    }
    let programs = entry["bin"].as_object().into_iter().flatten();
    Ok(Release {
        place: place.into(),
        name: entry["name"]
            .as_str()
            .or(place.rsplit("/node_modules/").next())
            .unwrap_or(place)
            .into(),
        version: version.into(),
        hashes,
        programs: programs.map(|(name, file)| (name.clone(), file.to_string())).collect(),
        has_install_script: entry["hasInstallScript"] == true,
    })
}

/// npm skips a hash that it cannot read, and then checks nothing.
fn is_hash(text: &str) -> bool {
    let is_base64 = |c: char| c.is_ascii_alphanumeric() || "+/=".contains(c);
    text.split_once('-').is_some_and(|(kind, value)| {
        [("sha512", 88), ("sha384", 64), ("sha256", 44), ("sha1", 28)]
            .contains(&(kind, value.len()))
            && value.chars().all(is_base64)
    })
}

pub fn write(note: &Note, body: &str) -> String {
    let mut file: Map<String, Value> = serde_json::from_str(body).unwrap_or_default();
    file.shift_insert(0, NOTE.into(), json!(note));
    format!("{:#}\n", Value::Object(file))
}

pub fn manifest(body: &str) -> String {
    let file: Value = serde_json::from_str(body).unwrap_or_default();
    json!({"name": "server", "dependencies": file["packages"][""]["dependencies"]}).to_string()
}
