//! Moments, as the history writes them and as people read them.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

const DAY_SECONDS: u64 = 24 * 3600;

/// In JSON it is RFC 3339, in UTC, to the microsecond.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time(Duration);

impl Time {
    pub fn now() -> Time {
        SystemTime::now().into()
    }

    /// From an age such as `2h` or `1d 12h`.
    pub fn ago(age: &str) -> Option<Time> {
        humantime::parse_duration(age).ok().map(|age| Time::now().minus(age))
    }

    /// What happened before this is forgotten.
    pub fn oldest_kept() -> Time {
        Time::now().minus(Duration::from_secs(crate::KEPT_DAYS * DAY_SECONDS))
    }

    pub fn minus(self, span: Duration) -> Time {
        Time(self.0.saturating_sub(span))
    }

    pub fn age(self) -> Duration {
        Time::now().0.saturating_sub(self.0)
    }

    /// Since 1970, in UTC.
    pub(crate) fn day(self) -> u64 {
        self.0.as_secs() / DAY_SECONDS
    }

    /// As `2027-01-04 18:36:51`, in the user's time zone.
    pub fn local(self) -> String {
        let seconds = self.0.as_secs();
        let shifted = seconds.saturating_add_signed(crate::sys::utc_offset(seconds));
        let text = humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_secs(shifted));
        text.to_string().replace('T', " ").replace('Z', "")
    }
}

impl From<SystemTime> for Time {
    fn from(time: SystemTime) -> Time {
        let since_epoch = time.duration_since(UNIX_EPOCH).unwrap_or_default();
        Time(Duration::from_micros(since_epoch.as_micros() as u64))
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(&humantime::format_rfc3339_micros(UNIX_EPOCH + self.0))
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Time, D::Error> {
        let text = <&str>::deserialize(input)?;
        humantime::parse_rfc3339(text).map(Time::from).map_err(de::Error::custom)
    }
}
