"""Our binaries beside their peers. Run with scripts/bench."""
