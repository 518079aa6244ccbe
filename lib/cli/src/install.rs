//! Puts a completion script where its shell will load it.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::complete::SHELLS;
use crate::{Failure, Program, Result};

/// The shell that started this process, where the system tells, or else the login shell.
pub fn current_shell() -> Result<String> {
    #[cfg(target_os = "linux")]
    let parent = fs::read_to_string(format!("/proc/{}/comm", std::os::unix::process::parent_id()));
    #[cfg(not(target_os = "linux"))]
    let parent = io::Result::Ok(String::new());
    let programs = [parent.unwrap_or_default(), std::env::var("SHELL").unwrap_or_default()];
    let mut names = programs.iter().filter_map(|it| Path::new(it.trim()).file_stem()?.to_str());
    let shell = names.find(|name| SHELLS.contains(name) || *name == "pwsh");
    let unknown = || Failure::Usage(format!("name your shell, one of: {}", SHELLS.join(", ")));
    shell.map(str::to_owned).ok_or_else(unknown)
}

impl Program {
    /// Gives the script's path. The places are those that Python's Typer uses, so that a script
    /// which it left is replaced.
    pub fn install_completions(&self, shell: &str, home: &Path) -> Result<PathBuf> {
        let (name, script) = (self.name, self.completions(shell)?);
        let folder =
            |variable| std::env::var_os(variable).map(PathBuf::from).filter(|it| it.is_absolute());
        let path = match shell {
            "bash" => home.join(format!(".bash_completions/{name}.sh")),
            "zsh" => home.join(format!(".zfunc/_{name}")),
            "fish" => folder("XDG_CONFIG_HOME")
                .unwrap_or(home.join(".config"))
                .join(format!("fish/completions/{name}.fish")),
            _ => Err(format!("add it to your profile: {name} completions {shell} >> $PROFILE"))?,
        };
        let written = fs::create_dir_all(path.parent().unwrap_or(home));
        written.and_then(|()| fs::write(&path, script)).map_err(|error| failed(&path, error))?;
        let (startup, mention, line) = match shell {
            "bash" => {
                let script = format!("/.bash_completions/{name}.sh");
                (home.join(".bashrc"), script.clone(), format!("source ~{script}"))
            }
            "zsh" => {
                let line = "fpath+=~/.zfunc; autoload -Uz compinit; compinit".to_owned();
                (folder("ZDOTDIR").unwrap_or(home.into()).join(".zshrc"), line.clone(), line)
            }
            _ => return Ok(path),
        };
        if !String::from_utf8_lossy(&fs::read(&startup).unwrap_or_default()).contains(&mention) {
            let file = File::options().create(true).append(true).open(&startup);
            let appended =
                file.and_then(|mut file| file.write_all(format!("\n{line}\n").as_bytes()));
            appended.map_err(|error| failed(&startup, error))?;
        }
        Ok(path)
    }
}

fn failed(path: &Path, error: io::Error) -> String {
    format!("cannot write {}: {error}", path.display())
}
