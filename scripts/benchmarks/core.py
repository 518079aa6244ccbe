"""What every suite uses: a sandbox, fair turns, readings of a process, and the table."""

import contextlib
import math
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from harness.sandbox import Sandbox

CLOCK_TICK_MS = 10
HEADING = "| Case | Ours | Beside | Theirs | Ours is better by | Target |\n" + "|---" * 6 + "|"


@dataclass(frozen=True)
class Row:
    """One comparison. A unit that ends in `/s` is a rate; in any other, less is better.

    `theirs` is NaN where the peer failed the case, which meets no target.
    """

    case: str
    unit: str
    ours: float
    peer: str
    theirs: float
    target: float | None = None

    @property
    def ratio(self) -> float:
        return self.ours / self.theirs if self.unit.endswith("/s") else self.theirs / self.ours

    @property
    def missed(self) -> bool:
        return self.target is not None and not self.ratio >= self.target

    def __str__(self) -> str:
        ours, theirs = (f"{_figure(value)} {self.unit}" for value in (self.ours, self.theirs))
        verdict = (
            f"{self.target:g}x {'**missed**' if self.missed else 'met'}" if self.target else ""
        )
        cells = [self.case, ours, self.peer, theirs, f"{_figure(self.ratio)}x", verdict]
        if math.isnan(self.theirs):
            cells[3:5] = "fails", ""
        return f"| {' | '.join(cells)} |"


@dataclass(frozen=True)
class Bench:
    binaries: Path
    peers: list[Path]
    quick: bool

    def sandbox(self) -> Sandbox:
        """A scratch home with our binaries first on PATH, and then the suite's tools."""
        return Sandbox([self.binaries, *self.peers])

    def in_turn(self, *contenders: Callable[[], float], rounds: int) -> list[float]:
        """The median reading of each. Taking turns spreads the machine's drift over all."""
        readings = [[read() for read in contenders] for _ in range(1 if self.quick else rounds)]
        return [statistics.median(column) for column in zip(*readings, strict=True)]


def milliseconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return (time.perf_counter() - start) * 1000


def resident_megabytes(pid: int, kind: str = "VmRSS") -> float:
    """The memory of one process, without its children. `RssAnon` leaves out mapped code."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split(f"{kind}:")[1].split()[0]) * 1024 / 1e6


def processor_seconds(pid: int) -> float:
    """User and system time of all threads of one process, past ones included."""
    return time.clock_gettime(~pid << 3 | 2)  # The id that clock_getcpuclockid(3) gives.


def processor_ms(pid: int) -> float:
    """With that of its children that have ended."""
    with contextlib.suppress(OSError):
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        return processor_seconds(pid) * 1000 + (int(fields[13]) + int(fields[14])) * CLOCK_TICK_MS
    return 0


def check(holds: object, what: str) -> None:
    """A wrong answer, however fast, ends the run."""
    if not holds:
        raise SystemExit(f"wrong result: {what}")


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
