//! Finds and runs `bwrap`, with options that its release 0.4.0 has.

use std::ffi::{OsStr, OsString};
use std::io::{self, BufRead};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use crate::environment::Environment;
use crate::sys;

#[rustfmt::skip]
const ALWAYS: &[&str] = &[
    "--unshare-user", "--unshare-pid", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup-try",
    "--new-session", "--die-with-parent", "--cap-drop", "ALL",
];

const MISSING: &str = "its sandbox needs bubblewrap, and `bwrap` is not on PATH; install it with \
    `sudo apt install bubblewrap`, or the same with dnf, pacman or zypper";

/// A file of the kernel's, the text there that stops bubblewrap, and the remedy.
const OBSTACLES: &[(&str, &str, &str)] = &[
    (
        "/proc/sys/kernel/osrelease",
        "-Microsoft",
        "WSL 1 has no namespaces: in Windows, run `wsl --set-version DISTRO 2`",
    ),
    (
        "/proc/sys/kernel/apparmor_restrict_unprivileged_userns",
        "1",
        "AppArmor forbids it: run `sudo apt install apparmor-profiles && sudo cp \
         /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/ && \
         sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict`",
    ),
    (
        "/proc/sys/kernel/unprivileged_userns_clone",
        "0",
        "user namespaces are off: run `sudo sysctl kernel.unprivileged_userns_clone=1`",
    ),
    (
        "/proc/sys/user/max_user_namespaces",
        "0",
        "user namespaces are off: run `sudo sysctl user.max_user_namespaces=10000`",
    ),
];
const OTHER_OBSTACLE: &str = "it takes bubblewrap 0.4.0 or later, and user namespaces, which a \
    container has only if it is started with `--privileged` or the like";

pub struct Bubblewrap {
    program: PathBuf,
    options: Vec<OsString>,
    environment: Environment,
}

impl Bubblewrap {
    /// Looks on our own `PATH`, but not in `untrusted` folders: what it finds runs unconfined.
    pub fn find(untrusted: &[PathBuf]) -> Result<Bubblewrap, String> {
        if !cfg!(target_os = "linux") {
            return Err("its sandbox needs Linux or WSL 2; to run it unconfined on this system, \
                remove the `sandbox` key"
                .into());
        }
        let is_trusted = |file: &Path| {
            let real = fs::canonicalize(file).unwrap_or_default();
            !untrusted.iter().any(|it| file.starts_with(it) || real.starts_with(it))
        };
        let search_path = env::var_os("PATH").unwrap_or_default();
        let mut found = config::program::installed("bwrap", env::split_paths(&search_path));
        let program = found.find(|file| is_trusted(file)).ok_or(MISSING)?;
        let options = ALWAYS.iter().map(OsString::from).collect();
        Ok(Bubblewrap { program, options, environment: Environment::new() })
    }

    pub fn add(&mut self, options: impl IntoIterator<Item: Into<OsString>>) {
        self.options.extend(options.into_iter().map(Into::into));
    }

    /// The server inherits these from bubblewrap. The loader's variables are set only once it is
    /// inside, or `LD_PRELOAD` would run the server's code in bubblewrap itself.
    pub fn set_environment(&mut self, environment: Environment) {
        for (name, value) in environment {
            if name.as_encoded_bytes().starts_with(b"LD_") {
                self.add(["--setenv".into(), name, value]);
            } else {
                self.environment.insert(name, value);
            }
        }
    }

    /// Bubblewrap with its options, which go in a file so that no process list shows them. The
    /// program to run is still to be added.
    pub fn command(&self) -> io::Result<Command> {
        let mut options = Vec::new();
        for option in self.options.iter().map(|option| option.as_encoded_bytes()) {
            if option.contains(&0) {
                return Err(io::Error::other("a path or a variable holds a NUL character"));
            }
            options.extend(option.iter().chain(&[0]));
        }
        let mut command = Command::new(&self.program);
        command.env_clear().envs(&self.environment).current_dir("/");
        sys::restrict(&mut command)?;
        pass(&mut command, "--args", sys::memory_file(&options)?);
        pass(&mut command, "--seccomp", sys::memory_file(&sys::system_call_filter())?);
        Ok(command)
    }

    /// Tries it out. If it cannot build this sandbox, says why and what to do.
    pub fn obstacle(&self) -> Option<String> {
        let cause = self.output("/bin/sh".as_ref(), &["-c", ":"]).err()?;
        let cause = cause.lines().next().unwrap_or_default();
        let remedy = remedy_given(|file| fs::read_to_string(file).ok());
        Some(format!("its sandbox cannot be built ({cause}); {remedy}"))
    }

    /// What a program prints inside, or what went wrong.
    pub fn output(&self, program: &OsStr, args: &[&str]) -> Result<String, String> {
        let output =
            self.command().and_then(|mut it| it.arg("--").arg(program).args(args).output());
        let output = output.map_err(|cause| cause.to_string())?;
        let text = |bytes| String::from_utf8_lossy(bytes).trim().to_owned();
        if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
    }
}

/// Adds an option whose value is an open file.
pub fn pass(command: &mut Command, option: &str, file: impl Into<sys::Descriptor>) {
    let number = sys::inherit(command, file.into());
    command.arg(option).arg(number.to_string());
}

/// Reads, from `--json-status-fd`, the id of the sandbox's first process. `None` if there is none.
pub fn first_process(status: &mut impl BufRead) -> Option<u32> {
    let line: serde_json::Value = serde_json::from_str(&status.lines().next()?.ok()?).ok()?;
    line["child-pid"].as_u64()?.try_into().ok()
}

/// Why no server can have a sandbox on this machine, and what to do. No `bwrap` of `project` runs.
pub fn machine_obstacle(project: Option<&Path>) -> Option<String> {
    match Bubblewrap::find(project.map(PathBuf::from).as_slice()) {
        Ok(mut bubblewrap) => {
            bubblewrap.add(["--unshare-net", "--ro-bind", "/", "/", "--proc", "/proc"]);
            bubblewrap.obstacle()
        }
        Err(missing) => Some(missing),
    }
}

fn remedy_given(read: impl Fn(&str) -> Option<String>) -> &'static str {
    let applies = |file, mark: &str| {
        read(file).is_some_and(|text| match text.trim() {
            text if mark.starts_with('-') => text.ends_with(mark),
            text => text == mark,
        })
    };
    let found = OBSTACLES.iter().find(|(file, mark, _)| applies(file, mark));
    found.map_or(OTHER_OBSTACLE, |(.., remedy)| remedy)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_remedy_fits_the_machine() {
        for (setting, value, remedy) in [
            ("osrelease", "4.4.0-19041-Microsoft\n", "wsl --set-version"),
            ("osrelease", "6.6.87.2-microsoft-standard-WSL2\n", "0.4.0"),
            ("apparmor_restrict_unprivileged_userns", "1\n", "bwrap-userns-restrict"),
            ("apparmor_restrict_unprivileged_userns", "0\n", "0.4.0"),
            ("unprivileged_userns_clone", "0\n", "unprivileged_userns_clone=1"),
            ("max_user_namespaces", "0\n", "max_user_namespaces=10000"),
            ("max_user_namespaces", "63400\n", "0.4.0"),
        ] {
            let found = super::remedy_given(|file| file.ends_with(setting).then(|| value.into()));
            assert!(found.contains(remedy), "{setting} = {value}: {found}");
        }
    }
}
