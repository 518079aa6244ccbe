//! Counts those who are using a connection. Without any, it is idle.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use crate::connection::Connection;

/// Counts among the connection's users until it is dropped.
pub struct InUse(Arc<Connection>);

impl InUse {
    pub fn new(connection: &Arc<Connection>) -> InUse {
        connection.users.fetch_add(1, SeqCst);
        InUse(connection.clone())
    }
}

impl Connection {
    pub fn is_idle(&self) -> bool {
        self.users.load(SeqCst) == 0
    }
}

impl Clone for InUse {
    fn clone(&self) -> InUse {
        InUse::new(&self.0)
    }
}

impl Deref for InUse {
    type Target = Arc<Connection>;

    fn deref(&self) -> &Arc<Connection> {
        &self.0
    }
}

impl Drop for InUse {
    fn drop(&mut self) {
        self.0.users.fetch_sub(1, SeqCst);
    }
}
