//! Runs `wmcp`, which has the network code that twmcp lacks.

use std::io::{IsTerminal, stderr};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use config::Config;
use serde::Deserialize;

use crate::Result;

pub struct Wmcp {
    program: String,
    config: PathBuf,
}

/// One server in the JSON of `wmcp install` or `wmcp check`.
#[derive(Deserialize)]
pub struct ServerReport {
    pub name: String,
    pub state: String,
    pub error: Option<String>,
    pub version: Option<String>,
    pub tools: Option<usize>,
    #[serde(default)]
    pub needs_sign_in: bool,
    #[serde(default)]
    pub warnings: Vec<String>,
}

impl Wmcp {
    /// The one that agents' entries name.
    pub fn find(config: &Config) -> Result<Wmcp> {
        Ok(Wmcp { program: compile::route::wmcp_path(config)?, config: config.path().into() })
    }

    /// A server's failure is in its row. A terminal shows wmcp's progress meanwhile.
    pub fn run(&self, command: &str) -> Result<Vec<ServerReport>> {
        let mut wmcp = Command::new(&self.program);
        wmcp.args([command, "--json", "--config"]).arg(&self.config).stdin(Stdio::null());
        if stderr().is_terminal() {
            wmcp.stderr(Stdio::inherit());
        }
        let output =
            wmcp.output().map_err(|error| format!("cannot run {}: {error}", self.program))?;
        serde_json::from_slice(&output.stdout).map_err(|_| {
            let said = String::from_utf8_lossy(&output.stderr);
            format!("`wmcp {command}` ended with {}\n{said}", output.status)
                .trim_end()
                .to_owned()
                .into()
        })
    }
}
