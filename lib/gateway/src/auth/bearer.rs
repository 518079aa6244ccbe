//! Sends the stored OAuth token, and decides what to do when it is refused.

use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use config::Grant;
use mcp::sync::Lock;
use mcp::{log, method};
use oauth::{Account, Challenge, Prompt, Trigger};
use upstream::{Credentials, Outbound, Refused, Verdict};

use super::login_command::LoginCommand;

const HEADER: &str = "Authorization";
const SCHEME: &str = "Bearer ";
/// Between looks for a login that is not there.
const LOOK_PAUSE: Duration = Duration::from_secs(1);
/// Between refreshes that no call is waiting for.
const REFRESH_PAUSE: Duration = Duration::from_secs(30);
/// One request may meet a missing token, then a stored one that is stale.
const MAX_RENEWALS: usize = 2;

/// Keeps no token in memory, so a login, a logout or a refresh elsewhere holds from the next request.
pub struct Bearer {
    account: Arc<Account>,
    command: LoginCommand,
    may_open_browser: bool,
    look: Pause,
    refresh: Arc<Pause>,
}

struct Pause {
    length: Duration,
    began: Mutex<Option<Instant>>,
}

impl Pause {
    fn of(length: Duration) -> Pause {
        Pause { length, began: Mutex::default() }
    }

    /// Makes the attempt unless paused, and pauses if it gives nothing. Callers go one at a time,
    /// so those who waited for a failure do not repeat it.
    fn attempt<T>(&self, attempt: impl FnOnce() -> Option<T>) -> Option<T> {
        let mut began = self.began.locked();
        if began.is_some_and(|began| began.elapsed() < self.length) {
            return None;
        }
        let outcome = attempt();
        *began = outcome.is_none().then(Instant::now);
        outcome
    }

    /// Pauses, and returns false if it was paused already.
    fn begin(&self) -> bool {
        let mut began = self.began.locked();
        let is_new = began.is_none_or(|began| began.elapsed() >= self.length);
        if is_new {
            *began = Some(Instant::now());
        }
        is_new
    }

    fn end(&self) {
        *self.began.locked() = None;
    }
}

impl Bearer {
    pub fn new(account: Account, command: LoginCommand, may_open_browser: bool) -> Bearer {
        let (look, refresh) = (Pause::of(LOOK_PAUSE), Arc::new(Pause::of(REFRESH_PAUSE)));
        Bearer { account: Arc::new(account), command, may_open_browser, look, refresh }
    }

    /// Never fails: the server may want no token, or still take an old one. A refusal finds the cause.
    fn token(&self) -> Option<String> {
        let token = self.look.attempt(|| self.account.token().ok()?)?;
        if token.is_due && token.is_expired {
            let renewed = self.refresh.attempt(|| self.account.renew(Some(&token.value)).ok()?);
            return renewed.or(Some(token.value));
        }
        if token.is_due && self.refresh.begin() {
            self.renew_in_background(token.value.clone());
        }
        Some(token.value)
    }

    fn renew_in_background(&self, stale: String) {
        let (account, pause) = (self.account.clone(), self.refresh.clone());
        let _ = thread::Builder::new().name("token refresh".into()).spawn(move || {
            if let Ok(Some(_)) = account.renew(Some(&stale)) {
                pause.end();
            }
        });
    }

    /// Succeeds once there is a better token. An error says what the user can do.
    fn recover(&self, refusal: &Refused, challenge: &Challenge) -> Result<(), String> {
        let sent = refusal.credentials.iter().find(|(name, _)| name == HEADER);
        let token = sent.and_then(|(_, value)| value.strip_prefix(SCHEME));
        let missing = if challenge.insufficient_scope { &challenge.scopes[..] } else { &[] };
        let command = || self.command.text(missing);
        // Nobody waits for a listen request, and a refused one is made again and again.
        let is_unattended = refusal.request.operation == method::LISTEN;
        let may_renew = refusal.renewals < MAX_RENEWALS && (!is_unattended || self.refresh.begin());
        if may_renew && !challenge.insufficient_scope && self.account.renew(token)?.is_some() {
            return Ok(());
        }
        self.account.note_challenge(challenge);
        let show = |prompt: Prompt| {
            log::line(&self.command.name, format_args!("sign in at {}", prompt.url));
        };
        let sign_in = || self.account.sign_in(Some(challenge), Trigger::Refusal { token }, &show);
        match self.account.grant() {
            Grant::ClientCredentials if may_renew => return sign_in(),
            Grant::ClientCredentials => {
                return Err("it refuses the client's token; check `auth.oauth.scopes`, and what \
                            that client may do"
                    .into());
            }
            Grant::AuthorizationCode if self.may_open_browser && !is_unattended => {
                return sign_in()
                    .map_err(|why| format!("{why}. To try again, run `{}`", command()));
            }
            // Nobody would see a device code in an agent's log.
            Grant::AuthorizationCode | Grant::Device => {}
        }
        let (cause, alternative) = match (token, &challenge.resource_metadata) {
            _ if challenge.insufficient_scope => ("the sign-in does not allow this", ""),
            (Some(_), _) => ("the sign-in has ended", ""),
            (None, Some(_)) => ("it wants a sign-in", ""),
            (None, None) => ("it wants credentials", ", or check the server's `headers`"),
        };
        Err(format!("{cause}; run `{}`{alternative}", command()))
    }
}

impl Credentials for Bearer {
    fn headers(&self, _: &Outbound) -> Result<Vec<(String, String)>, String> {
        Ok(Vec::from_iter(self.token().map(|token| (HEADER.into(), format!("{SCHEME}{token}")))))
    }

    fn refused(&self, refusal: &Refused) -> Verdict {
        let status = refusal.status;
        let challenge = Challenge::of(refusal.headers)
            .filter(|challenge| status == 401 || status == 403 && challenge.insufficient_scope);
        let Some(challenge) = challenge else { return Verdict::Default };
        match self.recover(refusal, &challenge) {
            Ok(()) => {
                self.look.end();
                Verdict::Retry
            }
            Err(advice) if matches!(self.account.grant(), Grant::ClientCredentials) => {
                Verdict::Advise(advice)
            }
            Err(advice) => Verdict::SignIn(advice),
        }
    }
}
