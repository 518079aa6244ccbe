//! What the status page and the metrics show. The counting is the `activity` crate's.

pub mod live;
pub mod metrics;
pub mod overview;
mod row;
pub mod server;
pub mod tickets;
mod tools;
