//! `[variables.NAME]`: a variable whose value a command prints.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use crate::{Error, command};

#[derive(Debug, Clone, PartialEq)]
pub struct VariableCommand {
    pub name: String,
    pub words: Vec<String>,
    /// The config's, so that a relative path never means a file of somebody's project.
    pub folder: PathBuf,
    pub lines: Lines,
}

/// Which lines of the output are the value.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Lines {
    /// The only one. More are an error, since `pass` prints notes below a password.
    One,
    First,
    All,
}

impl VariableCommand {
    /// Stands for the value until the command has run. No real value holds a NUL.
    pub(crate) fn placeholder(&self) -> String {
        format!("\0{}\0", self.name)
    }

    /// Servers that start together share one run, so that the user is asked for a password once.
    pub(crate) fn value_for(&self, server: &str) -> Result<String, Error> {
        let result = starts().run_for(self, server);
        let failed = |cause| format!("cannot get the variable {}: {cause}", self.name);
        Ok(result.get_or_init(|| self.run()).clone().map_err(failed)?)
    }

    fn run(&self) -> Result<String, String> {
        let (output, program) =
            (command::output(&self.words, Some(&self.folder), &[])?, &self.words[0]);
        match (self.lines, output.lines().count(), output.lines().next().unwrap_or_default()) {
            (Lines::First, _, "") => Err(format!("`{program}` printed an empty first line")),
            (Lines::First, _, first) => Ok(first.into()),
            (Lines::All, ..) | (Lines::One, 1, _) => Ok(output),
            (Lines::One, count, _) => Err(format!(
                "`{program}` printed {count} lines; under [variables.{}], set `first_line = true` \
                 to take the first, as for `pass`, or `multiline = true` to take all, as for a PEM key",
                self.name
            )),
        }
    }
}

/// A server's start, until this is dropped. Commands' values are kept only while one is under way.
pub struct Starting(String);

impl Starting {
    pub fn begin(server: &str) -> Starting {
        starts().under_way += 1;
        Starting(server.into())
    }
}

impl Drop for Starting {
    fn drop(&mut self) {
        let mut starts = starts();
        starts.under_way -= 1;
        if starts.under_way == 0 {
            starts.runs.clear();
        }
        for run in &mut starts.runs {
            run.stale_for.push(self.0.clone());
        }
    }
}

struct Starts {
    under_way: usize,
    runs: Vec<Run>,
}

type SharedResult = Arc<OnceLock<Result<String, String>>>;

struct Run {
    command: VariableCommand,
    result: SharedResult,
    /// Servers that have had their start. Another may be because the value was refused.
    stale_for: Vec<String>,
}

impl Starts {
    fn run_for(&mut self, command: &VariableCommand, server: &str) -> SharedResult {
        let is_stale =
            |run: &Run| run.result.get().is_some() && run.stale_for.iter().any(|it| it == server);
        self.runs.retain(|run| run.command != *command || !is_stale(run));
        if let Some(run) = self.runs.iter().find(|run| run.command == *command) {
            return run.result.clone();
        }
        let result = SharedResult::default();
        if self.under_way > 0 {
            self.runs.push(Run {
                command: command.clone(),
                result: result.clone(),
                stale_for: Vec::new(),
            });
        }
        result
    }
}

fn starts() -> MutexGuard<'static, Starts> {
    static STARTS: Mutex<Starts> = Mutex::new(Starts { under_way: 0, runs: Vec::new() });
    STARTS.lock().unwrap_or_else(PoisonError::into_inner)
}
