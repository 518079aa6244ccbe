import argparse
import importlib
import os
import pkgutil
import platform
import subprocess
import sys
from pathlib import Path

from benchmarks import suites
from benchmarks.core import HEADING, Bench
from harness import ROOT, TARGET, network, tools


def main() -> int:
    known = [module.name for module in pkgutil.iter_modules(suites.__path__)]
    parser = argparse.ArgumentParser(prog="scripts/bench", epilog="Exits 1 if a target is missed.")
    parser.add_argument("suite", nargs="*", help=f"of {', '.join(known)}; by default all")
    parser.add_argument("--quick", action="store_true", help="short runs, to see that it works")
    parser.add_argument("--bin", type=Path, help="binaries to time, in place of scripts/dist's")
    options = parser.parse_args()
    if unknown := set(options.suite) - set(known):
        parser.error(f"no suite {', '.join(unknown)}; there are {', '.join(known)}")

    if not options.bin:
        subprocess.run([ROOT / "scripts/dist"], stdout=sys.stderr, check=True)
    binaries = (options.bin or TARGET / "dist/bin").resolve()
    chosen = {
        name: importlib.import_module(f"{suites.__name__}.{name}")
        for name in options.suite or known
    }
    paths = {
        name: [folder for tool in suite.NEEDS for folder in tools.search_path(tool)]
        for name, suite in chosen.items()
    }
    network.isolate()

    print(f"{len(os.sched_getaffinity(0))} cores, {platform.platform()}")
    missed = 0
    for name, suite in chosen.items():
        print(f"\n## {name}\n\n{HEADING}")
        for row in suite.run(Bench(binaries, paths[name], options.quick)):
            print(row, flush=True)
            missed += row.missed
    print(f"\nTargets missed: {missed}")
    return 1 if missed else 0


sys.exit(main())
