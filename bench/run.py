"""Measures Ramet beside its peers, in one run. docs/benchmarks.md has the method."""

import argparse
import importlib
import os
import shutil
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
GROUPS = [
    "commits",
    "tables",
    "tpch",
    "payloads",
    "branches",
    "search",
    "vectors",
    "text",
    "remote",
    "rollouts",
    "sharing",
    "scale",
    "exchange",
    "growth",
    "pages",
]

sys.path.append(str(ROOT / "tests" / "python"))
os.environ.update(AWS_EC2_METADATA_DISABLED="true", LANCE_LOG="error", no_proxy="127.0.0.1")
# These would hold NumPy to kernels that are older than the processor.
os.environ.pop("OPENBLAS_CORETYPE", None)
os.environ.pop("OPENBLAS_L2_SIZE", None)


def main() -> None:
    import harness
    import report

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help=f"groups ({', '.join(GROUPS)}), or GROUP.FUNCTION")
    parser.add_argument(
        "--folder", type=Path, default=ROOT / "build" / "bench", help="for the data"
    )
    parser.add_argument("--publish", action="store_true", help="rewrite the figures in docs/")
    arguments = parser.parse_args()
    if arguments.publish and not set(arguments.only) <= set(GROUPS):
        parser.error("--publish takes whole groups")

    scratch, page = arguments.folder / "scratch", ROOT / "docs" / "benchmarks.md"
    results: dict[str, list[harness.Result]] = {}
    print(report.setting(), "", report.HEADER, sep="\n")
    for name in arguments.only or GROUPS:
        group, _, function = name.partition(".")
        module = importlib.import_module(group)
        for benchmark in [getattr(module, function)] if function else module.BENCHMARKS:
            harness.clear(scratch)
            for result in benchmark(scratch):
                print(report.line(result), flush=True)
                results.setdefault(group, []).append(result)
        if arguments.publish:
            tables = report.publish({group: report.table(results[group])}, GROUPS, page)
            report.draw(tables, page.with_suffix(".svg"))
    shutil.rmtree(scratch)

    everything = [result for group in results.values() for result in group]
    chart = arguments.folder / "chart.svg"
    report.draw(report.table(everything), chart)
    judged = [result.met for result in everything if result.met is not None]
    print(f"\n{sum(judged)} of {len(judged)} targets met. The chart is {chart}.")


if __name__ == "__main__":
    main()
