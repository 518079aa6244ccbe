//! What can be wrong with a config.

use std::path::PathBuf;
use std::{fmt, io};

#[derive(Debug, Clone, PartialEq)]
pub enum Error {
    /// There is no config file at this path.
    NoFile(PathBuf),
    /// Variables without a value, one line for each use.
    Unresolved(Vec<String>),
    Invalid(String),
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Error::NoFile(path) => write!(
                out,
                "no config file at {}; create one with `twmcp import` or `twmcp edit --init`",
                path.display()
            ),
            Error::Unresolved(uses) => {
                write!(out, "unresolved variables:\n  {}", uses.join("\n  "))
            }
            Error::Invalid(message) => out.write_str(message),
        }
    }
}

impl std::error::Error for Error {}

impl From<String> for Error {
    fn from(message: String) -> Self {
        Error::Invalid(message)
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Error::Invalid(error.to_string())
    }
}
