//! Turns the config into each agent's own file, and back.
