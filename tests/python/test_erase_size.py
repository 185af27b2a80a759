"""What erasing one row costs in a large store. RAMET_SCALE=0.1 tries a tenth of the size."""

import json
import os
import random
import shutil
import subprocess
import sys
import time
from collections import Counter

import pyarrow as pa
import pytest

import ramet

SCALE = float(os.environ.get("RAMET_SCALE", "1"))
MEMORY_BUDGET = 256 << 20

ERASE = """
import json, re, sys, time, ramet

def figure(path, name):
    return int(re.search(name + r":\\s*(\\d+)", open(path).read())[1])

began = time.time(), time.process_time()
with ramet.open(sys.argv[1], memory_bytes=int(sys.argv[2])) as store:
    report = store.erase("t", where="name = 'the one'")
report["seconds"], report["cpu"] = time.time() - began[0], time.process_time() - began[1]
report["written"] = figure("/proc/self/io", "wchar")
report["memory"] = figure("/proc/self/status", "VmHWM") << 10
print(json.dumps(report))
"""


def fill(store):
    """8 GB come in full packs, and 2 GB through the log, in commits that overwrite at random."""
    noise, draw = os.urandom(1 << 20), random.Random(1)

    def row(key, size, name="somebody"):
        return {"id": key, "name": name, "v": draw.randbytes(16) + noise[: size - 16]}

    schema = pa.schema([("id", pa.int64()), ("name", pa.string()), ("v", pa.binary())])
    table = store.create_table("t", schema, key="id", blobs=["v"])
    for first in range(1, int(8000 * SCALE), 250):
        table.insert([row(-key, 1_000_000) for key in range(first, first + 250)])
    commits = int(100_000 * SCALE)
    for number in range(commits):
        table.upsert(row(draw.randrange(commits // 2), 20_000))
        if number == commits // 10:
            table.upsert(row(-300, 20_000, "the one"))


@pytest.mark.long
def test_erasing_one_row_of_10_gb_and_100_000_commits(tmp_path):
    root = tmp_path / "store"
    try:
        with ramet.open(root, sync=False) as store:
            fill(store)
            version, rows = store.version, len(store["t"])
        size = sum(path.stat().st_size for path in root.rglob("*") if path.is_file())
        began = time.time()
        command = [sys.executable, "-c", ERASE, root, str(MEMORY_BUDGET)]
        report = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
        kinds = Counter()
        for path in root.rglob("*"):
            if path.is_file() and path.stat().st_mtime > began:
                kinds[path.parent.name] += path.stat().st_size
        print(
            f"\n{kinds} of {size} bytes:", {k: v for k, v in report.items() if k != "unreachable"}
        )
        assert report["keys"] == [-300]
        assert report["written"] < 0.05 * size / min(SCALE, 1)
        assert report["memory"] < MEMORY_BUDGET + (256 << 20)
        with ramet.open(root) as store:
            assert (store.version, len(store["t"])) == (version, rows - 1)
            assert store.at(version // 20)["t"].get(-300) is None
            assert len(store.at(version // 2)["t"].get_blob(-301, "v")) == 1_000_000
    finally:
        shutil.rmtree(root)
