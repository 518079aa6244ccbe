//! The time as servers see it.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use aws_smithy_types::DateTime;
use aws_smithy_types::date_time::Format;
use ureq::http::header::{DATE, HeaderMap};

/// `Date` has whole seconds and takes time to arrive.
const TOLERANCE: Duration = Duration::from_secs(10);

/// This machine's clock, corrected by servers' `Date` headers. Under WSL it can be hours behind
/// after the host has slept, and then every signature is refused.
#[derive(Default)]
pub struct Clock(Mutex<Option<Correction>>);

#[derive(Clone, Copy, PartialEq)]
struct Correction {
    at: Instant,
    ours: SystemTime,
    theirs: SystemTime,
}

impl Clock {
    pub fn now(&self) -> SystemTime {
        let now = SystemTime::now();
        let Some(Correction { at, ours, theirs }) = self.correction() else { return now };
        // If the machine's clock has been set since, the correction is out of date.
        if agree(now, ours + at.elapsed()) { theirs + at.elapsed() } else { now }
    }

    /// Takes note of the `Date` among a reply's headers.
    pub fn observe(&self, headers: &HeaderMap) {
        let date = headers.get(DATE).and_then(|date| date.to_str().ok());
        let Some(Ok(theirs)) = date.map(httpdate::parse_http_date) else { return };
        if !agree(theirs, self.now()) {
            let correction = Correction { at: Instant::now(), ours: SystemTime::now(), theirs };
            *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Some(correction);
        }
    }

    /// Runs `attempt`, and once more if it failed and showed the clock to be wrong.
    pub fn correcting<T, E>(&self, attempt: impl Fn() -> Result<T, E>) -> Result<T, E> {
        let before = self.correction();
        attempt().or_else(|error| if self.correction() == before { Err(error) } else { attempt() })
    }

    /// How long it is until `time`; zero once that is past.
    pub fn until(&self, time: SystemTime) -> Duration {
        time.duration_since(self.now()).unwrap_or_default()
    }

    fn correction(&self) -> Option<Correction> {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn agree(a: SystemTime, b: SystemTime) -> bool {
    a.duration_since(b).unwrap_or_else(|negative| negative.duration()) <= TOLERANCE
}

/// In UTC, to the second.
pub fn rfc3339(time: SystemTime) -> String {
    DateTime::from_secs(DateTime::from(time).secs()).fmt(Format::DateTime).unwrap_or_default()
}

/// RFC 3339, or the variants that AWS's Python tools write: `UTC` for `Z`, `+0000`, or no zone.
pub(crate) fn parse_time(text: &str) -> Option<SystemTime> {
    let text = text.trim();
    let zoneless = text.trim_end_matches("UTC").trim_end_matches("+0000");
    [text, &format!("{zoneless}Z")]
        .iter()
        .find_map(|text| DateTime::from_str(text, Format::DateTimeWithOffset).ok()?.try_into().ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_as_tools_write_them() {
        for zone in ["Z", "UTC", "", "+0000", "+00:00", ".123456Z", ".5+00:00"] {
            let time = parse_time(&format!("2026-09-14T12:00:00{zone}")).expect(zone);
            assert_eq!(rfc3339(time), "2026-09-14T12:00:00Z");
        }
        assert_eq!(parse_time("2026-09-14T14:00:00+02:00"), parse_time("2026-09-14T12:00:00Z"));
        assert_eq!(parse_time("tomorrow"), None);
    }

    #[test]
    fn a_correction_lapses_when_the_machines_clock_is_set() {
        let (now, hour) = (SystemTime::now(), Duration::from_secs(3600));
        let stale = Correction { at: Instant::now(), ours: now - hour, theirs: now + hour };
        assert!(agree(Clock(Mutex::new(Some(stale))).now(), SystemTime::now()));
    }
}
