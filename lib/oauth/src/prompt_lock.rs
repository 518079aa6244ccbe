//! Lets one process at a time ask the user, so that ten processes open one browser tab.
//!
//! It is a file lock, which a killed process gives up. A note beside it says what is being asked
//! or, once that is over, what was asked last.

use std::fs::{self, File, TryLockError};

use config::files;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::store::LoginFile;
use crate::tokens::now;

/// For this long after a prompt, only `wmcp login` repeats it.
const QUIET_SECONDS: u64 = 5 * 60;
const NOTE: &str = "prompt";

#[derive(Serialize, Deserialize, PartialEq, Clone)]
pub struct Question {
    pub issuer: String,
    pub scopes: Vec<String>,
}

#[derive(Serialize, Deserialize)]
enum Note {
    Asking { url: String },
    Asked { question: Question, at: u64, failure: Option<String> },
}

pub struct PromptLock<'a> {
    store: &'a LoginFile,
    _lock: File,
}

impl PromptLock<'_> {
    /// `None` while another holds it.
    pub fn take(store: &LoginFile) -> Result<Option<PromptLock<'_>>> {
        let path = store.beside("prompt-lock");
        let take = || {
            files::create_private_dir(path.parent().unwrap_or(&path))?;
            let file = File::options().create(true).append(true).read(true).open(&path);
            let file = file.map_err(files::failed("lock", &path))?;
            match file.try_lock() {
                Ok(()) => {
                    // Only a process that was killed leaves one.
                    if pending_url(store).is_some() {
                        forget(store);
                    }
                    Ok(Some(PromptLock { store, _lock: file }))
                }
                Err(TryLockError::WouldBlock) => Ok(None),
                Err(TryLockError::Error(error)) => Err(files::failed("lock", &path)(error)),
            }
        };
        take().map_err(|error| error.to_string())
    }

    /// Fails if the user has only just been asked this, with what came of it.
    pub fn check_is_new(&self, new: &Question) -> Result<()> {
        let covers = |old: &Question| {
            old.issuer == new.issuer && new.scopes.iter().all(|scope| old.scopes.contains(scope))
        };
        match read(self.store) {
            Some(Note::Asked { question, at, failure })
                if covers(&question) && now().abs_diff(at) < QUIET_SECONDS =>
            {
                Err(failure
                    .unwrap_or_else(|| "you have just signed in, and it is not enough".into()))
            }
            _ => Ok(()),
        }
    }

    pub fn begin(&self, url: &str) -> Result<()> {
        self.write(&Note::Asking { url: url.to_owned() })
    }

    pub fn end(self, question: Question, outcome: &Result<()>) {
        // Without the note, the user is at worst asked again.
        let _ = self.write(&Note::Asked { question, at: now(), failure: outcome.clone().err() });
    }

    fn write(&self, note: &Note) -> Result<()> {
        let text = serde_json::to_vec(note).expect("a note is plain data");
        files::write_private(&self.store.beside(NOTE), &text).map_err(|error| error.to_string())
    }
}

/// Where the holder of the lock has sent the user.
pub fn pending_url(store: &LoginFile) -> Option<String> {
    if let Note::Asking { url } = read(store)? { Some(url) } else { None }
}

pub fn forget(store: &LoginFile) {
    let _ = fs::remove_file(store.beside(NOTE));
}

fn read(store: &LoginFile) -> Option<Note> {
    serde_json::from_slice(&fs::read(store.beside(NOTE)).ok()?).ok()
}
