//! What a catalog belongs to: a definition with its values, a sign-in, a kind of client, a project.

use std::path::{Path, PathBuf};

use config::{Connection, Process, Remote};
use mcp::Client;
use packages::Package;

use crate::auth;
use crate::definitions::definition::Definition;

/// Other files among the arguments are data, which changes without changing the server.
const SCRIPT_EXTENSIONS: &[&str] =
    &["js", "mjs", "cjs", "ts", "mts", "py", "rb", "php", "sh", "ps1", "jar", "dll"];

pub struct Identity {
    /// The same in every worktree of a repository.
    pub definition: String,
    /// `None` stands for all folders outside any project.
    pub project: Option<PathBuf>,
    /// A child, and the folder in which it runs.
    child: Option<(Process, PathBuf)>,
    package: Option<Package>,
    remote: Option<Remote>,
    is_shared: bool,
}

impl Identity {
    pub fn of(definition: &Definition, is_shared: bool) -> Identity {
        let Definition { server, folder, .. } = definition;
        let config::Server { name, connection, commands, sandbox, .. } = server;
        let launch = (name, connection, commands, sandbox, definition.passed());
        let mut launch = format!("{} {launch:?}", env!("CARGO_PKG_VERSION"));
        let root = definition.config().and_then(|config| config.project());
        let project = root.map(config::repository);
        if let Some((root, project)) = root.zip(project.as_deref()) {
            let spelled = |path: &Path| format!("{path:?}").trim_matches('"').to_owned();
            launch = launch.replace(&spelled(root), &spelled(project));
        }
        let (child, remote) = match &server.connection {
            Connection::Stdio(process) => {
                let folder = std::path::absolute(folder.as_deref().unwrap_or(Path::new(".")));
                (Some((process.clone(), folder.unwrap_or_default())), None)
            }
            Connection::Remote(remote) => (None, Some(remote.clone())),
            Connection::Builtin(_) => (None, None),
        };
        let package = definition.config().and_then(|config| Package::of(config, server));
        Identity { definition: launch, project, child, package, remote, is_shared }
    }

    pub fn folder(&self) -> Option<&Path> {
        self.child.as_ref().map(|(_, folder)| &**folder)
    }

    /// What of a client a server may answer differently to. A shared one never learns of any.
    pub fn kind_of(&self, client: &Client) -> String {
        if self.is_shared {
            return String::new();
        }
        let mut capabilities = serde_json::to_value(&client.capabilities).unwrap_or_default();
        capabilities.sort_all_objects();
        format!("{:?} {capabilities}", client.revision)
    }

    /// Who answers now: the program's files and its lock, or the account at a remote.
    pub fn counterpart(&self) -> String {
        let lock = self.package.as_ref().and_then(Package::fingerprint);
        format!("{:?} {lock:?} {:?}", self.files(), self.remote.as_ref().map(auth::sign_in))
    }

    /// The sizes and times of the program's files.
    pub fn program(&self) -> String {
        let files = self.files().into_iter().flat_map(std::fs::metadata);
        files.map(|file| format!("{} {:?};", file.len(), file.modified().ok())).collect()
    }

    /// The real paths of the command's file and of the scripts that it is given.
    fn files(&self) -> Vec<PathBuf> {
        let Some((process, folder)) = &self.child else { return Vec::new() };
        let is_script = |path: &&Path| {
            path.extension().is_some_and(|it| SCRIPT_EXTENSIONS.iter().any(|script| it == *script))
        };
        let scripts = process.args.iter().map(Path::new).filter(is_script);
        let all = process.program(folder).into_iter().chain(scripts.map(|it| folder.join(it)));
        all.flat_map(std::fs::canonicalize).collect()
    }
}
