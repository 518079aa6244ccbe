"""A suite names its tools in `NEEDS`, and `run(bench)` yields a `Row` for each case."""
