//! A child process or a remote URL as a `Server`.
