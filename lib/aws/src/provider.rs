//! One identity's credentials, kept fresh.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use crate::chain::Source;
use crate::profiles::{Files, Section};
use crate::services::Services;
use crate::{Clock, Credentials, RENEW_AHEAD, Result, Signer, variable};

/// Between renewals that fail, or that give credentials with little time left.
const RENEWAL_PAUSE: Duration = Duration::from_secs(30);

/// Reads the configuration at every use, so rotated keys and edited profiles need no restart.
/// Concurrent callers share one fetch.
pub struct Provider {
    profile: Option<String>,
    region: Option<String>,
    clock: Clock,
    held: Mutex<Option<Held>>,
}

struct Held {
    source: Source,
    credentials: Credentials,
    last_fetch: SystemTime,
}

impl Provider {
    /// Does no I/O. A `profile` beats credentials in the environment, like the AWS CLI's
    /// `--profile`. Without a `region`, the environment's or the profile's is used.
    pub fn new(profile: Option<String>, region: Option<String>) -> Provider {
        Provider { profile, region, clock: Clock::default(), held: Mutex::default() }
    }

    /// The clock that signs. Show it the `Date` of each reply to a signed request.
    pub fn clock(&self) -> &Clock {
        &self.clock
    }

    /// Drops credentials that a server has refused.
    pub fn forget(&self) {
        *self.held() = None;
    }

    /// A signer for `service`, with unexpired credentials and the present time.
    pub fn signer(&self, service: &str) -> Result<Signer> {
        let files = Files::load()?;
        let chosen = self.profile.clone().or_else(|| variable("AWS_PROFILE"));
        let chosen = chosen.or_else(|| variable("AWS_DEFAULT_PROFILE"));
        let (profile, absent) = match files.profile(chosen.as_deref().unwrap_or("default")) {
            Ok(profile) => (profile, None),
            Err(absent) if chosen.is_none() => (&Section::default(), Some(absent)),
            Err(absent) => return Err(absent),
        };
        let source = match self.profile {
            Some(_) => Source::of_profile(&files, profile, None)?,
            None => Source::of_environment(&files, profile, absent.as_deref())?,
        };
        let region = (self.region.clone())
            .or_else(|| variable("AWS_REGION"))
            .or_else(|| variable("AWS_DEFAULT_REGION"))
            .or_else(|| profile.get("region"))
            .ok_or("no AWS region is given, in AWS_REGION or in the profile")?;
        let services = Services { files: &files, profile, region: &region, clock: &self.clock };
        let credentials = self.credentials(source, &services)?;
        Ok(Signer { credentials, region, service: service.to_owned(), time: self.clock.now() })
    }

    fn credentials(&self, source: Source, services: &Services) -> Result<Credentials> {
        let mut held = self.held();
        let left = |held: &Held| {
            held.credentials.expiry().map_or(Duration::MAX, |expiry| self.clock.until(expiry))
        };
        held.take_if(|held| held.source != source || left(held).is_zero());
        if let Some(held) = &*held {
            let paused = !self.clock.until(held.last_fetch + RENEWAL_PAUSE).is_zero();
            if paused || left(held) > RENEW_AHEAD {
                return Ok(held.credentials.clone());
            }
        }
        let credentials = self.clock.correcting(|| source.fetch(services)).or_else(|error| {
            held.take().filter(|old| !left(old).is_zero()).map(|old| old.credentials).ok_or(error)
        })?;
        *held =
            Some(Held { source, credentials: credentials.clone(), last_fetch: self.clock.now() });
        Ok(credentials)
    }

    fn held(&self) -> MutexGuard<'_, Option<Held>> {
        self.held.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
