//! Sandboxed servers that would be refused.

use std::cell::LazyCell;
use std::collections::BTreeSet;

use config::Config;
use config::text::shell_word;
use packages::{Package, Refusal};

use super::finding::{Findings, Kind};

/// Returns their names.
pub fn check(config: &Config, findings: &mut Findings) -> BTreeSet<String> {
    let project = config.project().filter(|root| !config::holds_everything(root));
    let machine = LazyCell::new(|| sandbox::machine_obstacle(project));
    let mut refused = BTreeSet::new();
    for name in config.server_names() {
        let is_sandboxed = |agent: &Option<&str>| {
            config.is_enabled(name, *agent) && config.is_sandboxed(name, *agent)
        };
        for agent in config.variants(name).filter(is_sandboxed) {
            let unbuilt = machine.as_ref().map(|why| Refusal {
                cause: format!("{why}; or do without the server"),
                fix: format!("twmcp disable {}", shell_word(name)),
            });
            let unlocked = || Package::named(config, name, agent)?.sandbox_obstacle();
            if let Some(Refusal { cause, fix }) = unbuilt.or_else(unlocked) {
                findings.fault(Kind::Sandbox, format!("'{name}' is refused: {cause}"), fix);
                refused.insert(name.into());
            }
        }
    }
    refused
}
