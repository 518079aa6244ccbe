"""Installs the tools pinned in tools.toml into a cache that all checkouts share."""

import atexit
import fcntl
import functools
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
from dataclasses import dataclass, field
from pathlib import Path

from harness import ROOT, TARGET, archives

CACHE = Path(
    os.environ.get("WMCP_TOOLS_DIR")
    or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "wmcp-toolkit"
)
# The pins' own dependencies are those of this moment, so that no later release breaks a check.
RELEASED_BEFORE = "2027-01-01T00:00:00Z"
# The pip that comes with Python 3.11 cannot choose by date.
PIP = "pip==26.3.1"


@dataclass(frozen=True)
class Pin:
    """One table of tools.toml."""

    conda: list[str] = field(default_factory=list)
    pip: list[str] = field(default_factory=list)
    npm: list[str] = field(default_factory=list)
    cargo: list[str] = field(default_factory=list)
    crate: str = ""
    archives_of: list[str] = field(default_factory=list)
    programs: dict[str, str] = field(default_factory=dict)


PINS = {
    name: Pin(**table)
    for name, table in tomllib.loads(Path(__file__).with_name("tools.toml").read_text()).items()
}


@functools.cache
def install(name: str) -> Path:
    """The folder of a tool, which is installed if need be."""
    pin = PINS[name]
    for program, package in pin.programs.items():
        if not shutil.which(program):
            raise SystemExit(f"{program} is not on PATH; on Debian: apt-get install {package}")
    conda = [spec.format(rustc=_rustc_version()) if "{" in spec else spec for spec in pin.conda]
    sources = [path.read_bytes() for path in sorted((ROOT / pin.crate).iterdir()) if pin.crate]
    sources += [repr((PINS[it].npm, PINS[it].pip)).encode() for it in pin.archives_of]
    cutoff = RELEASED_BEFORE if pin.pip or pin.npm or pin.archives_of else None
    digest = hashlib.sha256(repr((conda, pin.pip, pin.npm, pin.cargo, sources, cutoff)).encode())
    folder = CACHE / f"{name}-{digest.hexdigest()[:8]}"
    done = folder / ".installed"
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not done.exists():
            print(f"installing {name} into {folder}", file=sys.stderr)
            shutil.rmtree(folder, ignore_errors=True)
            _fill(folder, pin, conda)
            folder.mkdir(exist_ok=True)
            done.touch()
    return folder


def search_path(name: str) -> list[Path]:
    """What PATH must hold for the programs of a tool to run."""
    if PINS[name].npm:
        return [install(name) / "node_modules/.bin", *search_path("node")]
    return [install(name) / "bin"]


def javascript(source: Path) -> Path:
    """What a TypeScript file of this tree compiles to."""
    return compile_typescript() / source.resolve().relative_to(ROOT).with_suffix(".js")


@functools.cache
def compile_typescript() -> Path:
    """Type-checks and compiles all of it, in a folder where it finds the pinned packages."""
    TARGET.mkdir(exist_ok=True)
    stage = Path(tempfile.mkdtemp(prefix="typescript-", dir=TARGET))
    atexit.register(shutil.rmtree, stage)
    (stage / "package.json").write_text('{"type": "module"}')
    (stage / "node_modules").symlink_to(install("typescript") / "node_modules")
    sources = [path for folder in ("scripts", "tests") for path in (ROOT / folder).rglob("*.ts")]
    copies = [stage / source.relative_to(ROOT) for source in sources]
    for source, copy in zip(sources, copies, strict=True):
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, copy)
    options = ["--strict", "--skipLibCheck", "--module", "nodenext", "--types", "node"]
    node, tsc = install("node") / "bin/node", stage / "node_modules/.bin/tsc"
    subprocess.run([node, tsc, *options, *copies], cwd=stage, stdout=sys.__stderr__, check=True)
    return stage


def _fill(folder: Path, pin: Pin, conda: list[str]) -> None:
    if conda:
        # The override admits rust-std for Windows, which is only files.
        create = ["micromamba", "create", "-qy", "--override-channels", "-c", "conda-forge"]
        _run([*create, "-p", folder, *conda], CONDA_OVERRIDE_WIN="10")
    if pin.pip:
        if not conda:
            _run([sys.executable, "-m", "venv", folder])
        pip = [str(folder / "bin/python"), "-m", "pip", "install", "-q"]
        _run([*pip, PIP])
        _run([*pip, f"--uploaded-prior-to={RELEASED_BEFORE}", *pin.pip])
    if pin.npm:
        folder.mkdir()
        path = f"{install('node') / 'bin'}{os.pathsep}{os.environ['PATH']}"
        quiet = ["--no-audit", "--no-fund", "--no-update-notifier", "--loglevel=error"]
        npm = ["npm", "install", *quiet, f"--before={RELEASED_BEFORE}"]
        _run([*npm, "--prefix", folder, *pin.npm], PATH=path)
    if pin.archives_of:
        pins = [PINS[name] for name in pin.archives_of]
        for_node = [spec for it in pins for spec in it.npm]
        for_python = [spec for it in pins for spec in it.pip]
        archives.fetch_npm(for_node, RELEASED_BEFORE, folder, install("node"))
        archives.fetch_wheels(for_python, RELEASED_BEFORE, folder, install("uv"))
    cargo = ["cargo", "install", "--root", str(folder), "--target-dir", str(CACHE / "cargo-build")]
    if pin.cargo:
        _run([*cargo, "--locked", *pin.cargo])
    if pin.crate:
        source = shutil.copytree(ROOT / pin.crate, folder / "source")
        (source / "manifest.toml").rename(source / "Cargo.toml")
        _run([*cargo, "--path", source])


def _run(command: list[str | Path], **variables: str) -> None:
    subprocess.run(command, env=os.environ | variables, stdout=sys.__stderr__, check=True)


def _rustc_version() -> str:
    return subprocess.check_output(["rustc", "--version"], text=True).split()[1]
