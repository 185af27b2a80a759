"""Shapes of use whose cost must follow the work, each at one size and at ten times that."""

import importlib
from pathlib import Path

BENCHMARKS = [
    benchmark
    for part in sorted(Path(__file__).parent.glob("growth_*.py"))
    for benchmark in importlib.import_module(part.stem).BENCHMARKS
]
