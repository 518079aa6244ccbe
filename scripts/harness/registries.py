"""An npm registry and a Python index on loopback, which can publish, replace and go down."""

import base64
import hashlib
import io
import json
import re
import tarfile
import threading
import zipfile
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Self
from urllib.parse import unquote

from harness import tools
from harness.sandbox import Sandbox
from harness.stdio import Json

NEEDS = ["node", "uv", "servers-archives"]
OLD = 30
SIMPLE_JSON = "application/vnd.pypi.simple.v1+json"


class Registry:
    """A sandbox's npm and uv use it through the user's own settings. Ages are in days."""

    def __init__(self, sandbox: Sandbox | None = None) -> None:
        self.requests: list[str] = []
        self.is_up = True
        self._documents: dict[str, Json] = {}
        self._files: dict[str, bytes] = {}
        registry = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def do_GET(self) -> None:
                registry._answer(self)

            def log_message(self, *_: object) -> None:
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.socket.listen(256)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()
        if sandbox:
            self.configure(sandbox)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def configure(self, sandbox: Sandbox) -> None:
        sandbox.write(".npmrc", f"registry={self.url}/\nupdate-notifier=false\naudit=false\n")
        index = f'[[index]]\nurl = "{self.url}/simple"\ndefault = true\n'
        sandbox.write(".config/uv/uv.toml", f'python-downloads = "never"\n{index}')

    def add_real_servers(self) -> Self:
        """Those of `real_servers.AS_IN_READMES`."""
        folder = tools.install("servers-archives")
        for archive in folder.glob("npm/*.tgz"):
            self._add_npm(
                json.loads(archive.with_suffix(".json").read_text()), archive.read_bytes()
            )
        for wheel in folder.glob("wheels/*.whl"):
            self.add_python(wheel.name, wheel.read_bytes())
        return self

    def publish_npm(self, manifest: Json, files: dict[str, str], age: float | None = OLD) -> None:
        """A release that exists already is replaced."""
        self._add_npm(
            manifest, tarball("package", {"package.json": json.dumps(manifest), **files}), age
        )

    def publish_wheel(self, name: str, version: str, source: str, age: float | None = OLD) -> None:
        """Of one module, whose `main` is the package's program."""
        about, archive = f"{name}-{version}.dist-info", io.BytesIO()
        files = {
            f"{name}.py": source,
            f"{about}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
            f"{about}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            f"{about}/entry_points.txt": f"[console_scripts]\n{name} = {name}:main\n",
            f"{about}/RECORD": "",
        }
        with zipfile.ZipFile(archive, "w") as wheel:
            for path, text in files.items():
                wheel.writestr(path, text)
        self.add_python(f"{name}-{version}-py3-none-any.whl", archive.getvalue(), age)

    def add_python(self, file: str, archive: bytes, age: float | None = OLD) -> None:
        """A wheel or a source archive."""
        name = re.sub(r"[_.]+", "-", file.partition("-")[0]).lower()
        entry: Json = {"filename": file, "url": f"{self.url}/files/{file}"}
        entry["hashes"] = {"sha256": hashlib.sha256(archive).hexdigest()}
        self._files[f"/files/{file}"] = archive
        if age is not None:
            entry["upload-time"] = _days_ago(age)
        if file.endswith(".whl"):
            with zipfile.ZipFile(io.BytesIO(archive)) as wheel:
                path = min((it for it in wheel.namelist() if it.endswith("/METADATA")), key=len)
                metadata = self._files[f"/files/{file}.metadata"] = wheel.read(path)
            entry["core-metadata"] = True
            if needed := re.search(rb"^Requires-Python: (.*?)\r?$", metadata, re.MULTILINE):
                entry["requires-python"] = needed[1].decode()
        empty = {"meta": {"api-version": "1.1"}, "name": name, "files": []}
        project = self._documents.setdefault(f"/simple/{name}/", empty)
        project["files"] = [it for it in project["files"] if it["filename"] != file] + [entry]

    def _add_npm(self, manifest: Json, archive: bytes, age: float | None = OLD) -> None:
        name, version = manifest["name"], manifest["version"]
        path = f"/{name}/-/{name.rpartition('/')[2]}-{version}.tgz"
        self._files[path] = archive
        integrity = "sha512-" + base64.b64encode(hashlib.sha512(archive).digest()).decode()
        package = self._documents.setdefault(f"/{name}", {"name": name, "versions": {}})
        dist = {"tarball": self.url + path, "integrity": integrity}
        package["versions"][version] = {**manifest, "dist": dist}
        newest = max(package["versions"], key=lambda it: [*map(int, re.findall(r"\d+", it))])
        package["dist-tags"] = {"latest": newest}
        if age is not None:
            package.setdefault("time", {})[version] = _days_ago(age)

    def _answer(self, request: BaseHTTPRequestHandler) -> None:
        path = unquote(request.path)
        self.requests.append(path)
        if not self.is_up:
            request.close_connection = True
            return
        document, body = self._documents.get(path), self._files.get(path)
        if document:
            body = json.dumps(document).encode()
        request.send_response(404 if body is None else 200)
        if document:
            is_python = path.startswith("/simple/")
            request.send_header("Content-Type", SIMPLE_JSON if is_python else "application/json")
        request.send_header("Cache-Control", "no-cache" if document else "max-age=0")
        request.send_header("Content-Length", str(len(body or b"")))
        request.end_headers()
        request.wfile.write(body or b"")


def tarball(top: str, files: dict[str, str]) -> bytes:
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as tar:
        for path, text in files.items():
            entry = tarfile.TarInfo(f"{top}/{path}")
            entry.size = len(text.encode())
            tar.addfile(entry, io.BytesIO(text.encode()))
    return archive.getvalue()


def _days_ago(days: float) -> str:
    return (datetime.now(UTC) - timedelta(days)).strftime("%Y-%m-%dT%H:%M:%SZ")
