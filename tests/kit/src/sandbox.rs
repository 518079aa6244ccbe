use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// A scratch home, and commands that know of no other.
pub struct Sandbox {
    home: tempfile::TempDir,
}

impl Default for Sandbox {
    fn default() -> Self {
        let home = tempfile::tempdir().unwrap();
        fs::create_dir(home.path().join("project")).unwrap();
        Sandbox { home }
    }
}

impl Sandbox {
    pub fn home(&self) -> &Path {
        self.home.path()
    }

    pub fn path(&self, from_home: &str) -> PathBuf {
        self.home().join(from_home)
    }

    pub fn write(&self, from_home: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(from_home);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    pub fn read(&self, from_home: &str) -> String {
        fs::read_to_string(self.path(from_home))
            .unwrap_or_else(|error| panic!("{from_home}: {error}"))
    }

    /// Runs in `~/project`, inheriting `PATH` alone, with instance metadata off.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap_or_default())
            .env("HOME", self.home())
            .env("AWS_EC2_METADATA_DISABLED", "true")
            .current_dir(self.path("project"))
            .stdin(Stdio::null());
        command
    }
}

/// A finished command.
#[derive(Debug)]
pub struct Run {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    pub fn of(command: &mut Command) -> Run {
        let output = command.output().unwrap();
        Run {
            code: output.status.code(),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Run {
        assert_eq!(self.code, Some(code), "{self:#?}");
        self
    }
}
