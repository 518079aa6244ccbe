"""What scripts/lint, scripts/interop and scripts/bench share. Standard library only."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TARGET = ROOT / "target"
