"""The units of `wmcp-http systemd`, as systemd's own tools read and run them."""

import json
import shutil
import signal
import socket
import urllib.request

import pytest

from harness import network, stdio
from harness.sandbox import Sandbox

pytestmark = pytest.mark.needs("systemd")

UNITS = ".config/systemd/user"
AWKWARD = "a b %h $HOME ${X} é;"


def verify(sandbox: Sandbox, *units: str) -> str:
    """Fails on any warning, and returns the units as systemd has understood them."""
    command = ["systemd-analyze", "--user", "verify", *(sandbox.home / UNITS / it for it in units)]
    env = {"XDG_RUNTIME_DIR": str(sandbox.home)}
    assert "wmcp-http" not in sandbox.run(*command, env=env).stderr
    return sandbox.run(*command, env=env | {"SYSTEMD_LOG_LEVEL": "debug"}).stdout


def test_the_printed_unit_is_the_installed_one(sandbox: Sandbox) -> None:
    printed = sandbox.run("wmcp-http", "systemd").stdout
    assert not (sandbox.home / ".config").exists()
    assert "--now wmcp-http.service" in sandbox.run("wmcp-http", "systemd", "--install").stdout
    assert printed.endswith((sandbox.home / UNITS / "wmcp-http.service").read_text())
    understood = verify(sandbox, "wmcp-http.service")
    for setting in (
        "Type: notify",
        "Restart: on-failure",
        "KillMode: mixed",
        f"MemoryMax: {4 << 30}",
    ):
        assert setting in understood


def test_awkward_text_arrives_as_written(sandbox: Sandbox) -> None:
    sandbox.project = sandbox.home / AWKWARD
    sandbox.project.mkdir()
    program = shutil.copy(sandbox.which("wmcp-http"), sandbox.project)
    env = {"PATH": f"/{AWKWARD}:.:/bin:/bin", "PERSONAS_DIR": "x\"\\'y", "TOKEN": "secret"}
    flags = ["--port", "9", "--personas", "--personas-dir", "p", "--allow-host", ";\nUser=x"]
    sandbox.run(program, "systemd", "--install", *flags, env=env)

    understood = verify(sandbox, "wmcp-http.service")
    assert f"WorkingDirectory: {sandbox.project}\n" in understood
    assert f"Environment: PATH=/{AWKWARD}:/bin\n" in understood
    assert f"Environment: PERSONAS_DIR={env['PERSONAS_DIR']}\n" in understood
    assert "secret" not in understood
    # The dump puts a backslash before each `$`; systemd halves the pairs as it starts the command.
    folder = f"{sandbox.project}/p".replace("$", r"\$\$")
    expected = rf'--port 9 --allow-host ";\nUser=x" --personas --personas-dir "{folder}"'
    assert expected in understood


def test_the_socket_unit_listens_on_both_loopbacks(sandbox: Sandbox) -> None:
    sandbox.write("project/.env", "MCP_PORT=9001")
    sandbox.run("wmcp-http", "systemd", "--install", "--socket", "--memory-max", "512M")
    understood = verify(sandbox, "wmcp-http.socket", "wmcp-http.service")
    for setting in ("Stream: 127.0.0.1:9001", "Stream: [::1]:9001", f"MemoryMax: {512 << 20}"):
        assert setting in understood


def test_an_edited_unit_is_kept(sandbox: Sandbox) -> None:
    for number in (1, 2):
        sandbox.write(f"{UNITS}/wmcp-http.service", f"edit {number}")
        sandbox.run("wmcp-http", "systemd", "--install")
    sandbox.run("wmcp-http", "systemd", "--install")
    kept = [path.read_text() for path in sorted((sandbox.home / UNITS).glob("*~"))]
    assert kept == ["edit 1", "edit 2"]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--memory-max", "lots"], "512M"),
        (["--socket", "--port", "0"], "port other than 0"),
        (["--host", "0.0.0.0", "--no-auth"], "loopback only"),
        (["--config", "absent.toml"], "absent.toml"),
    ],
)
def test_a_unit_that_cannot_run_is_not_written(
    sandbox: Sandbox, flags: list[str], cause: str
) -> None:
    run = sandbox.run("wmcp-http", "systemd", "--install", *flags, check=False)
    assert run.returncode
    assert cause in run.stderr
    assert not (sandbox.home / UNITS).exists()


def test_a_variable_of_this_shell_is_pointed_out(sandbox: Sandbox) -> None:
    sandbox.write(".config/twmcp/config.toml", '[servers.a]\ncommand = "a"\nargs = ["${API_KEY}"]')
    run = sandbox.run("wmcp-http", "systemd", env={"API_KEY": "planted"})
    assert "API_KEY is set only in this shell" in run.stderr
    assert "planted" not in run.stdout + run.stderr


def test_activation_readiness_and_a_graceful_stop(sandbox: Sandbox) -> None:
    config = sandbox.write("config.toml", '[servers.fixture]\ncommand = "fixture"')
    port = network.free_port()
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(sandbox.home / "notify"))
        manager.settimeout(30)
        listen = ["-l", f"127.0.0.1:{port}", "-l", f"[::1]:{port}"]
        activate = [
            "systemd-socket-activate",
            *listen,
            "-E",
            f"NOTIFY_SOCKET={manager.getsockname()}",
        ]
        service = sandbox.serve(*activate, "wmcp-http", "--no-auth", "--config", config, port=port)
        assert manager.recv(100) == b"READY=1"
        with urllib.request.urlopen(f"http://[::1]:{port}/health") as health:
            assert json.load(health)["status"] == "ok"

        tool = "test_tool_with_progress"
        params = {"name": tool, "_meta": stdio.STATELESS_META | {"progressToken": 1}}
        headers = {
            "Content-Type": "application/json",
            "Accept": "application/json, text/event-stream",
            "MCP-Protocol-Version": stdio.STATELESS,
            "Mcp-Method": "tools/call",
            "Mcp-Name": tool,
        }
        body = stdio.encode("tools/call", params, 1)
        with urllib.request.urlopen(
            urllib.request.Request(f"{service.url}/fixture?client=a", body, headers)
        ) as call:
            assert any(b"notifications/progress" in line for line in call)
            service.process.send_signal(signal.SIGTERM)
            assert b'"text":"Done"' in call.read()
        assert manager.recv(100) == b"STOPPING=1"
        assert service.process.wait(30) == 0
