//! One private file for each server's login, named after a hash of the server's URL.

use std::fs::{self, File};
use std::path::PathBuf;

use config::{files, paths, text};
use ring::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::challenge::Challenge;
use crate::client::Client;
use crate::tokens::Tokens;
use crate::url::Url;

pub const VERSION: u32 = 1;
const CHALLENGE: &str = "challenge";

/// The tokens go to the server that the file is named after, and to the endpoints recorded here.
#[derive(Serialize, Deserialize)]
pub struct Login {
    pub version: u32,
    /// Tells a new sign-in from a refreshed one.
    pub id: String,
    /// `None` for an issuer that refuses the parameter.
    pub resource: Option<String>,
    pub issuer: String,
    pub token_endpoint: String,
    pub revocation_endpoint: Option<String>,
    pub client: Client,
    /// What was asked for, which may be more than was granted.
    pub scopes: Vec<String>,
    /// `None` once the issuer has ended the login.
    pub tokens: Option<Tokens>,
}

impl Login {
    /// The parameters of a request, with the resource and `scope` where there are any.
    pub fn asking<'a>(
        &'a self,
        scope: &'a str,
        pairs: &[(&'a str, &'a str)],
    ) -> Vec<(&'a str, &'a str)> {
        let resource = self.resource.as_deref().map(|resource| ("resource", resource));
        let scope = (!scope.is_empty()).then_some(("scope", scope));
        pairs.iter().copied().chain(resource).chain(scope).collect()
    }
}

pub struct LoginFile {
    pub server: Url,
    path: PathBuf,
}

impl LoginFile {
    /// A `service` is a client that signs in as itself. Its login is apart from the user's.
    pub fn of(url: &str, service: Option<&str>) -> Result<LoginFile> {
        let server =
            Url::secure(url).map_err(|why| why + "; give the server a key in `headers`")?;
        // A query may choose the tenant, so it counts; it may hold a key, so it is only hashed.
        let query = server.query.as_ref().map(|query| format!("?{query}")).unwrap_or_default();
        let service = service.map(|id| format!(" {id}")).unwrap_or_default();
        let hash = digest(&SHA256, (server.canonical() + &query + &service).as_bytes());
        let name = text::hex(&hash.as_ref()[..16]);
        let folder = paths::state_dir().map_err(|error| error.to_string())?.join("logins");
        Ok(LoginFile { server, path: folder.join(name + ".json") })
    }

    /// A file that belongs with the login.
    pub fn beside(&self, extension: &str) -> PathBuf {
        self.path.with_extension(extension)
    }

    /// Whoever changes the login holds this. Readers need not, since a write is atomic.
    pub fn lock(&self) -> Result<File> {
        let lock = files::prepare_state_dir().and_then(|_| files::lock(&self.beside("lock")));
        let lock = lock.map_err(|error| error.to_string())?;
        files::remove_stale(&self.path);
        Ok(lock)
    }

    pub fn read(&self) -> Result<Option<Login>> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let text = files::read_if_present(&self.path).map_err(|error| error.to_string())?;
        let Some(text) = text else { return Ok(None) };
        let (text, path) = (text.trim_start_matches('\u{feff}'), self.path.display());
        if serde_json::from_str(text).is_ok_and(|file: Versioned| file.version > VERSION) {
            return Err(format!(
                "{path} is from a newer wmcp; upgrade, or run `wmcp logout` for this server"
            ));
        }
        // serde's own wording may quote a token.
        serde_json::from_str(text).map(Some).map_err(|error| {
            format!("{path}:{} is damaged; run `wmcp logout` for this server", error.line())
        })
    }

    pub fn write(&self, login: &Login) -> Result<()> {
        let text = serde_json::to_string_pretty(login).expect("a login is plain data") + "\n";
        files::write_private(&self.path, text.as_bytes()).map_err(|error| error.to_string())
    }

    pub fn read_challenge(&self) -> Option<Challenge> {
        serde_json::from_slice(&fs::read(self.beside(CHALLENGE)).ok()?).ok()
    }

    pub fn write_challenge(&self, challenge: &Challenge) -> Result<()> {
        let text = serde_json::to_vec(challenge).expect("a challenge is plain data");
        files::prepare_state_dir()
            .and_then(|_| files::write_private(&self.beside(CHALLENGE), &text))
            .map_err(|error| error.to_string())
    }

    pub fn remove(&self) -> Result<()> {
        fs::remove_file(&self.path)
            .map_err(|error| files::failed("remove", &self.path)(error).to_string())
    }
}
