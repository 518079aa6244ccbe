//! When a process that runs no call is stopped.

use std::time::{Duration, Instant};

use mcp::Streams;
use upstream::Idle;

/// Time for a client whose stream has broken to open another.
const AFTER_LAST_STREAM: Duration = Duration::from_secs(60);
/// For a client that gives no sign of whether it is still there.
const WITHOUT_STREAMS: Duration = Duration::from_secs(30 * 60);

/// An `idle_timeout` of zero means never.
pub fn reason_to_stop(
    idle: Idle,
    streams: Streams,
    idle_timeout: Option<Duration>,
    now: Instant,
) -> Option<&'static str> {
    // A client that has called since is still there, and does without a stream.
    if let Streams::ClosedAt(closed) = streams
        && idle.last_call_began <= closed
        && now - closed.max(idle.since) >= AFTER_LAST_STREAM
    {
        return Some("its client had no stream open for a minute");
    }
    let limit = match streams {
        Streams::Open if idle.has_subscribers => return None,
        Streams::Open => idle_timeout?,
        _ => idle_timeout.unwrap_or(WITHOUT_STREAMS),
    };
    (!limit.is_zero() && now - idle.since >= limit).then_some("it was stopped for being idle")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many seconds after the last call a process is stopped, within a day. A stream closes at
    /// `closed` seconds from that call.
    fn stops_after(
        streams: fn(Instant) -> Streams,
        closed: i64,
        timeout: Option<u64>,
        has_subscribers: bool,
    ) -> Option<u64> {
        let start = Instant::now();
        let at = |seconds: i64| start + Duration::from_secs((seconds + 100).unsigned_abs());
        let idle = Idle { since: at(0), last_call_began: at(0), has_subscribers };
        let (streams, timeout) = (streams(at(closed)), timeout.map(Duration::from_secs));
        (0..86_400)
            .find(|&s| reason_to_stop(idle, streams, timeout, at(s)).is_some())
            .map(i64::unsigned_abs)
    }

    #[test]
    fn an_open_stream_keeps_a_process_unless_the_config_says_otherwise() {
        assert_eq!(stops_after(|_| Streams::Open, 0, None, false), None);
        assert_eq!(stops_after(|_| Streams::Open, 0, Some(5), false), Some(5));
        assert_eq!(stops_after(|_| Streams::Open, 0, Some(5), true), None);
    }

    #[test]
    fn a_process_follows_its_clients_last_stream_by_a_minute() {
        for timeout in [None, Some(0), Some(3600)] {
            assert_eq!(stops_after(Streams::ClosedAt, 10, timeout, true), Some(70));
        }
    }

    #[test]
    fn a_client_without_streams_gets_half_an_hour() {
        assert_eq!(stops_after(|_| Streams::NeverOpened, 0, None, false), Some(1800));
        assert_eq!(stops_after(Streams::ClosedAt, -10, None, false), Some(1800));
        assert_eq!(stops_after(|_| Streams::NeverOpened, 0, Some(0), false), None);
    }
}
