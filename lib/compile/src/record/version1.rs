//! Opens version 1, which knew what each compile came to but not how it was asked for.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use agents::{Kind, ROWS, wsl};
use config::hash::stable_hash;
use config::{Secrets, Via, files, paths};
use serde::Deserialize;

use super::claim::{Asked, Claim, Layers, Selector};
use super::table::{FileRecord, Table, Written};

#[derive(Deserialize)]
struct Record {
    files: BTreeMap<PathBuf, File>,
}

#[derive(Deserialize)]
struct File {
    claims: Vec<OldClaim>,
    entries: BTreeMap<String, Written>,
}

#[derive(Deserialize)]
struct OldClaim {
    agent: String,
    config: PathBuf,
    via: Via,
    secrets: Secrets,
    servers: Vec<String>,
}

pub fn read(text: &str) -> Option<BTreeMap<PathBuf, FileRecord>> {
    let record: Record = serde_json::from_str(text).ok()?;
    let upgrade = |(path, File { claims, entries }): (PathBuf, File)| {
        // It left a TOML file that had no servers with 0 bytes.
        let is_emptied = entries.is_empty() && path.extension().is_some_and(|it| it == "toml");
        let text = is_emptied.then(|| stable_hash(std::iter::empty()));
        let claims = claims.into_iter().map(|claim| upgraded(claim, &path)).collect();
        let tables = BTreeMap::from([(None, Table { claims, entries, ..Table::default() })]);
        (path, FileRecord { tables, text, ..FileRecord::default() })
    };
    Some(record.files.into_iter().map(upgrade).collect())
}

/// The selection becomes a fixed list, and the file's path tells its folder and side.
fn upgraded(OldClaim { agent, config, via, secrets, servers }: OldClaim, path: &Path) -> Claim {
    let row = ROWS.iter().find(|row| row.name == agent);
    let companion = row.and_then(|row| Some(row.companion.as_ref()?.path));
    let mut names = row.into_iter().flat_map(|row| row.project).copied().chain(companion);
    let name = names.find(|name| path.ends_with(name));
    let profile = wsl::profile_above(path);
    let home = paths::home().and_then(|home| files::real_path(&home)).ok();
    let folder = name.and_then(|name| path.ancestors().nth(Path::new(name).iter().count()));
    let folder = folder.filter(|it| Some(*it) != home.as_deref() && Some(*it) != profile);
    let kind = if folder.is_some() { Kind::Project } else { Kind::User };
    let windows = folder.is_none() && profile.is_some();
    let asked = Asked {
        via: Some(via),
        secrets: Some(secrets),
        port: (via == Via::Http).then(|| gateway_port(path)).flatten(),
        layers: if folder.is_some() { Layers::All } else { Layers::User },
        is_companion: name.is_some() && name == companion,
        ..Asked::plain(Selector::Names(servers.clone()), kind, folder.map(Into::into), windows)
    };
    Claim { agent, config, asked, servers }
}

fn gateway_port(path: &Path) -> Option<u16> {
    let text = files::read_text(path).ok()?;
    let after = text.split("http://localhost:").last()?;
    after.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}
