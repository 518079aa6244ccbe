//! Lets a rule say that it has refused the call that this thread is serving.
//!
//! To a client, a denied tool looks like one that does not exist, so the reply cannot carry the
//! reason. A call keeps one thread, and whatever logs it takes the note from here.

use std::cell::Cell;

thread_local! {
    static NOTED: Cell<Option<Refusal>> = const { Cell::new(None) };
}

pub struct Refusal {
    pub server: String,
    /// The server's own name for it.
    pub tool: String,
    /// Such as "`deny_tools` denies it".
    pub cause: String,
}

/// Has the present call logged as `refused`, under this server and tool.
pub fn refuse(server: &str, tool: &str, cause: &str) {
    NOTED.set(Some(Refusal { server: server.into(), tool: tool.into(), cause: cause.into() }));
}

impl Refusal {
    pub fn take() -> Option<Refusal> {
        NOTED.take()
    }
}
