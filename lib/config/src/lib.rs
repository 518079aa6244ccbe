//! The TOML file, its variables, the toolkit's paths and safe file writes.
