//! Which Node a server gets.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::manager::Manager;
use crate::{Result, fail};

const QUESTION: &str = "[process.execPath, process.versions.node, process.arch].join('\\n')";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Node {
    /// The program itself, not a version manager's shim.
    pub path: PathBuf,
    /// What native code in an install is tied to, such as `node22-x64`.
    pub kind: String,
    file: Option<(u64, SystemTime)>,
}

impl Node {
    /// Asking costs a twentieth of a start, so `known` answers while it is the very file on `PATH`.
    /// A shim never is, and its choice may depend on the folder.
    pub fn find(manager: &Manager, known: Option<&Node>) -> Result<Node> {
        let found = manager.node()?;
        let real = config::files::real_path(&found)?;
        if let Some(known) = known.filter(|it| it.path == real && it.file == size_and_time(&real)) {
            return Ok(known.clone());
        }
        let folder = manager.package.folder.as_deref().filter(|folder| folder.is_dir());
        let mut command = manager.command(&found, folder.unwrap_or(Path::new(".")));
        let answer = manager.run(command.env_remove("NODE_OPTIONS").args(["-p", QUESTION]))?;
        let [.., path, version, processor] = Vec::from_iter(answer.lines())[..] else {
            return fail(format!("{} does not answer as Node does", found.display()));
        };
        let major = version.split('.').next().unwrap_or(version);
        let path = PathBuf::from(path);
        Ok(Node { kind: format!("node{major}-{processor}"), file: size_and_time(&path), path })
    }
}

fn size_and_time(path: &Path) -> Option<(u64, SystemTime)> {
    fs::metadata(path).and_then(|file| Ok((file.len(), file.modified()?))).ok()
}
