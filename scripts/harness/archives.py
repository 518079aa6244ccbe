"""Downloads packages, and all below them, as the archives that a registry serves."""

import base64
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path


def fetch_npm(specs: list[str], before: str, folder: Path, node: Path) -> None:
    """Fills `folder/npm` with a tarball and a manifest for each release."""
    (folder / "npm").mkdir(parents=True)
    env = os.environ | {"PATH": f"{node / 'bin'}{os.pathsep}{os.environ['PATH']}"}
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        flags = ["--ignore-scripts", "--no-audit", "--loglevel=error", f"--cache={scratch}/cache"]
        install = ["npm", "install", *flags, f"--before={before}", f"--prefix={scratch}", *specs]
        subprocess.run(install, env=env, stdout=sys.__stderr__, check=True)
        packages = json.loads((scratch / "package-lock.json").read_text())["packages"]
        for place, entry in packages.items():
            manifest = scratch / place / "package.json"
            # The others are bundled, or for another system.
            if "integrity" in entry and manifest.exists():
                kind, value = entry["integrity"].split("-")
                digest = base64.b64decode(value).hex()
                cached = f"cache/_cacache/content-v2/{kind}/{digest[:2]}/{digest[2:4]}/{digest[4:]}"
                shutil.copyfile(scratch / cached, folder / f"npm/{digest[:16]}.tgz")
                shutil.copyfile(manifest, folder / f"npm/{digest[:16]}.json")


def fetch_wheels(specs: list[str], before: str, folder: Path, uv: Path) -> None:
    """Fills `folder/wheels` with what a lock for every system names."""
    resolve = [str(uv / "bin/uv"), "pip", "compile", "-", "--universal", "--only-binary=:all:"]
    resolve += ["--no-header", "--no-annotate", "--no-cache", f"--python={sys.executable}"]
    resolve += [f"--exclude-newer={before}"]
    pins = subprocess.check_output(resolve, input="\n".join(specs), text=True).splitlines()
    download = [str(uv / "bin/python"), "-m", "pip", "download", "-q", "--no-deps"]
    download += ["--only-binary=:all:", f"--dest={folder}/wheels"]
    subprocess.run([*download, *pins], stdout=sys.__stderr__, check=True)
    # pip has passed over those for other systems and Pythons. Resolving reads only their metadata.
    for pin in (line.partition(";")[0].strip() for line in pins if ";" in line):
        if not any(folder.glob(f"wheels/{pin.replace('-', '_').replace('==', '-')}-*")):
            elsewhere = [*download, "--platform=win_amd64", pin]
            # uv wants a wheel for the oldest Python that gets the package.
            if subprocess.run(elsewhere, capture_output=True, check=False).returncode:
                newest = [*elsewhere, "--python-version=3.14"]
                subprocess.run(newest, stdout=sys.__stderr__, check=True)
