//! The folder that a client's first root names.

use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use mcp::sync::Monitor;
use mcp::{Cancel, Client, Error, Events, Object, Outcome, Peer, Request, method};

/// A client answers from memory. One that is later is told to list again.
const LISTING_PATIENCE: Duration = Duration::from_secs(2);
/// A call fails after this, rather than run in a project that may be the wrong one.
const CALL_PATIENCE: Duration = Duration::from_secs(10);

pub struct FirstRoot {
    state: Arc<Monitor<State>>,
    events: Events,
}

#[derive(Default)]
struct State {
    folder: Option<PathBuf>,
    /// Whether the client has been asked since its roots last changed.
    is_asked: bool,
    /// When the latest question was put, until it is answered.
    open_since: Option<Instant>,
}

impl FirstRoot {
    pub fn new(events: &Events) -> FirstRoot {
        FirstRoot { state: Arc::default(), events: events.clone() }
    }

    /// Asks the first time. Without an answer, only a listing may go by the one before.
    pub fn folder(&self, client: &Client, is_listing: bool) -> Result<Option<PathBuf>, Error> {
        let session = client.session.as_ref().filter(|_| client.capabilities.has("roots"));
        let Some(session) = session.and_then(Weak::upgrade) else { return Ok(None) };
        let asked_at = self.ask_once(&*session);
        let deadline = match is_listing {
            true => asked_at + LISTING_PATIENCE,
            false => Instant::now() + CALL_PATIENCE,
        };
        let state = self.state.wait(Some(deadline), |state| state.open_since.is_none());
        if state.open_since.is_some() && !is_listing {
            let reason = "the client has not answered `roots/list`, so its project is unknown";
            return Err(Error::unavailable(reason));
        }
        Ok(state.folder.clone())
    }

    /// Returns when the open question was put, if there is one.
    fn ask_once(&self, session: &dyn Peer) -> Instant {
        let (mut state, now) = (self.state.peek(), Instant::now());
        if state.is_asked {
            return state.open_since.unwrap_or(now);
        }
        (state.is_asked, state.open_since) = (true, Some(now));
        drop(state);
        let (state, events) = (self.state.clone(), self.events.clone());
        let on_answer = move |answer: Outcome| {
            let folder = answer.ok().and_then(|answer| first_folder(&answer));
            state.change(|state| {
                // The answer to an earlier question names roots that have changed since.
                if state.open_since == Some(now) {
                    (state.folder, state.open_since) = (folder, None);
                }
            });
            if now.elapsed() >= LISTING_PATIENCE {
                announce_all(&events);
            }
        };
        let question = Request::new(method::LIST_ROOTS, Object::new());
        session.ask(&question, &Cancel::default(), Box::new(on_answer));
        now
    }

    /// The client's roots have changed, and with them perhaps its servers.
    pub fn forget(&self) {
        self.state.peek().is_asked = false;
        announce_all(&self.events);
    }
}

pub fn announce_all(events: &Events) {
    for list in &method::LISTS {
        events.list_changed(list.notification);
    }
}

/// `answer` is the result of `roots/list`.
fn first_folder(answer: &Object) -> Option<PathBuf> {
    let uri: String = answer.get::<Vec<Object>>("roots")?.first()?.get("uri")?;
    let path = PathBuf::from(path_of(&uri, cfg!(windows))?);
    config::files::real_path(&path).ok().filter(|path| path.is_dir())
}

/// An agent on Windows that reaches us through `wsl.exe` names folders as Windows sees them.
fn path_of(uri: &str, on_windows: bool) -> Option<String> {
    let (scheme, rest) = uri.split_once("://")?;
    // This decoder is for forms, in which these three mean something else.
    let escaped = rest.replace('+', "%2B").replace('&', "%26").replace('=', "%3D");
    let decoded = form_urlencoded::parse(escaped.as_bytes()).next()?.0.replace('\\', "/");
    let names: Vec<_> = decoded.split('/').filter(|name| !name.is_empty()).collect();
    let is_drive = |name: &str| matches!(name.as_bytes(), [b'a'..=b'z' | b'A'..=b'Z', b':']);
    let is_wsl = |host: &str| ["wsl.localhost", "wsl$"].contains(&&*host.to_lowercase());
    let names = match (scheme, &names[..]) {
        ("file", [drive, ..]) if is_drive(drive) && on_windows => return Some(names.join("/")),
        ("file", [drive, rest @ ..]) if is_drive(drive) => {
            return Some(format!("/mnt/{}/{}", drive[..1].to_lowercase(), rest.join("/")));
        }
        ("file", [host, _distribution, rest @ ..]) if is_wsl(host) => rest,
        ("file", all) if decoded.starts_with('/') => all,
        ("file", ["localhost", rest @ ..]) => rest,
        ("vscode-remote", [host, rest @ ..]) if host.starts_with("wsl+") => rest,
        _ => return None,
    };
    Some(format!("/{}", names.join("/")))
}

#[cfg(test)]
mod tests {
    use super::path_of;

    #[test]
    fn roots_are_read_as_agents_spell_them() {
        for (uri, path) in [
            ("file:///home/me/a%20b+c&d=%C3%A9", Some("/home/me/a b+c&d=é")),
            ("file://localhost/srv/app/", Some("/srv/app")),
            ("file:///c%3A/src/app", Some("/mnt/c/src/app")),
            (r"file://D:\src\app", Some("/mnt/d/src/app")),
            ("file://wsl.localhost/Ubuntu/home/me", Some("/home/me")),
            ("file:////wsl$/Ubuntu/home/me", Some("/home/me")),
            ("vscode-remote://wsl%2BUbuntu/home/me", Some("/home/me")),
            ("file://elsewhere/home/me", None),
            ("https://example.com/home/me", None),
        ] {
            assert_eq!(path_of(uri, false).as_deref(), path, "{uri}");
        }
        assert_eq!(path_of("file:///c%3A/src", true).as_deref(), Some("c:/src"));
    }
}
