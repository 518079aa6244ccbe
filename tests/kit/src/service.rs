//! A running `wmcp-http`, and waiting for things to happen.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use crate::{PATIENCE, Web};

/// Stopped when dropped.
pub struct Service {
    pub process: Child,
    pub port: u16,
    log: Arc<Mutex<String>>,
}

impl Service {
    /// Starts on a free port, unless the command names one.
    pub fn start(command: &mut Command) -> Service {
        let mut process = command.env("MCP_PORT", "0").stderr(Stdio::piped()).spawn().unwrap();
        let (stderr, log) = (process.stderr.take().unwrap(), Arc::new(Mutex::new(String::new())));
        let mut service = Service { process, port: 0, log: log.clone() };
        thread::spawn(move || {
            BufReader::new(stderr)
                .lines()
                .map_while(Result::ok)
                .for_each(|line| *log.lock().unwrap() += &(line + "\n"))
        });
        let line = service.logged("listening on http://");
        service.port = line.rsplit(':').next().unwrap().trim_end_matches('/').parse().unwrap();
        service
    }

    pub fn at(&self, path: &str) -> Web {
        Web::new(&format!("http://127.0.0.1:{}{path}", self.port))
    }

    pub fn log(&self) -> String {
        self.log.lock().unwrap().clone()
    }

    /// Waits for a log line that holds `text`.
    #[track_caller]
    pub fn logged(&self, text: &str) -> String {
        let line = poll(|| self.log().lines().find(|line| line.contains(text)).map(str::to_owned));
        line.unwrap_or_else(|| panic!("`{text}` is not in the log:\n{}", self.log()))
    }

    /// Sends SIGTERM and returns the exit code.
    pub fn stop(&mut self) -> Option<i32> {
        signal(self.process.id(), "TERM");
        self.process.wait().unwrap().code()
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

pub fn signal(process: u32, name: &str) {
    assert!(
        Command::new("sh")
            .args(["-c", &format!("kill -{name} {process}")])
            .status()
            .unwrap()
            .success()
    );
}

/// Linux only. A zombie is not running.
pub fn is_running(process: u32) -> bool {
    std::fs::read_to_string(format!("/proc/{process}/stat"))
        .is_ok_and(|stat| !stat.contains(") Z "))
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    assert!(poll(|| holds().then_some(())).is_some(), "never happened: {what}");
}

fn poll<T>(mut look: impl FnMut() -> Option<T>) -> Option<T> {
    let deadline = Instant::now() + PATIENCE;
    while Instant::now() < deadline {
        if let Some(found) = look() {
            return Some(found);
        }
        thread::sleep(Duration::from_millis(10));
    }
    None
}

/// One of the servers in `tests/servers`, which a plain `cargo test` builds.
pub fn test_server(name: &str) -> PathBuf {
    let test = std::env::current_exe().unwrap();
    let path = test.parent().and_then(Path::parent).unwrap().join("examples").join(name);
    assert!(path.exists(), "run `cargo build --examples` first");
    path
}
