"""What a sandbox adds to a server, beside Anthropic's srt."""

import contextlib
import functools
import json
import os
import socket
import statistics
import subprocess
import threading
from collections.abc import Callable, Iterator

from benchmarks.core import Bench, Row, check, processor_ms, processor_seconds
from harness import processes
from harness.sandbox import Sandbox, stop
from harness.stdio import Client

NEEDS = ["bench-driver", "bubblewrap", "srt", "curl"]
CHILD = ["bench-child", "handshake", "1"]
HOST = "api.example.com"
ROUNDS = 11
CALLS = 2000
DOWNLOAD_MB = 1000


def run(bench: Bench) -> Iterator[Row]:
    with bench.sandbox() as sandbox:
        child = [sandbox.which(CHILD[0]), *CHILD[1:]]
        table = f"command = {json.dumps(child[0])}\nargs = {json.dumps(child[1:])}\nlazy = false\n"
        config = f"[servers.free]\n{table}[servers.confined]\n{table}"
        sandbox.write(".config/twmcp/config.toml", f'{config}sandbox.hosts = ["{HOST}"]\n')
        network = {"allowedDomains": [HOST], "deniedDomains": []}
        files: dict[str, list[str]] = {"denyRead": [], "allowWrite": [], "denyWrite": []}
        sandbox.write(".srt-settings.json", json.dumps({"network": network, "filesystem": files}))
        commands = [
            ["wmcp", "serve", "free"],
            ["wmcp", "serve", "confined"],
            child,
            ["srt", *child],
        ]

        rounds = range(1 if bench.quick else ROUNDS)
        columns = zip(*([life(sandbox, it) for it in commands] for _ in rounds), strict=True)
        medians = [map(statistics.median, zip(*column, strict=True)) for column in columns]
        measures = [("processor time", "ms", 20), ("memory", "MB", 10)]
        for (what, unit, target), free, ours, bare, srt in zip(measures, *medians, strict=True):
            yield Row(f"Added to a start: {what}", unit, ours - free, "srt", srt - bare, target)

        costs = [call_cost(Client(sandbox.start(*it))) for it in commands[:2]]
        free, ours = bench.in_turn(*costs, rounds=ROUNDS)
        # Both do the same work, so the target leaves room for noise.
        yield Row("A call: processor time", "µs", ours, "unconfined", free, 0.95)

        with download() as port:
            [speed] = bench.in_turn(functools.partial(through_proxy, sandbox, port), rounds=3)
        yield Row("A download through the proxy", "MB/s", speed, "the target", 200, 1)


def life(sandbox: Sandbox, command: list[str]) -> tuple[float, float]:
    """Processor milliseconds up to the first answer, and megabytes then, of all its processes."""
    process = sandbox.start(*command, stderr=subprocess.DEVNULL)
    check(Client(process).call("echo", {"message": "a"}) == "a", f"{command}")
    family = processes.with_descendants([process.pid])
    processor = sum(map(processor_ms, family))
    megabytes = sum(map(processes.proportional_megabytes, family))
    stop(process)
    return processor, megabytes


def call_cost(client: Client) -> Callable[[], float]:
    def microseconds() -> float:
        family = processes.with_descendants([client.process.pid])
        before = sum(map(processor_seconds, family))
        for _ in range(CALLS):
            check(client.call("echo", {"message": "a"}) == "a", f"{client.process.args!r}")
        return (sum(map(processor_seconds, family)) - before) / CALLS * 1e6

    return microseconds


@contextlib.contextmanager
def download() -> Iterator[int]:
    """The loopback port of a site whose every page has `DOWNLOAD_MB`."""
    megabyte = os.urandom(1_000_000)
    head = f"HTTP/1.1 200 OK\r\nContent-Length: {DOWNLOAD_MB * len(megabyte)}\r\n\r\n".encode()

    def answer(listener: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while True:
                with listener.accept()[0] as client:
                    client.recv(1 << 16)
                    for part in [head] + [megabyte] * DOWNLOAD_MB:
                        client.sendall(part)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=answer, args=[listener], daemon=True).start()
        yield listener.getsockname()[1]
        listener.shutdown(socket.SHUT_RDWR)


def through_proxy(sandbox: Sandbox, port: int) -> float:
    """Megabytes a second, as curl measures them in a tunnel, before its server starts."""
    curl = f"curl -sf --proxytunnel -o /dev/null -w %{{speed_download}} http://localhost:{port}/"
    child = sandbox.which(CHILD[0])
    script = f"{curl} >speed && exec {child} {' '.join(CHILD[1:])}"
    grants = f'read = ["{child}"], write = ["."], hosts = ["localhost:{port}"]'
    table = f'command = "sh"\nargs = ["-c", "{script}"]\nsandbox = {{ {grants} }}'
    sandbox.write(".config/twmcp/config.toml", f"[servers.curl]\n{table}")
    sandbox.run("wmcp", "check")
    return float((sandbox.project / "speed").read_text()) / 1e6
