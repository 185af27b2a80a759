"""examples/embed.py, with its real model, on the captions of Tux Paint's stamps."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

import ramet

pytestmark = pytest.mark.models

EXAMPLE = Path(__file__).parents[2] / "examples" / "embed.py"
STAMPS = Path("/usr/share/tuxpaint/stamps")
ENVIRONMENT = os.environ | {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_UPDATE_CHECK": "1"}


def embedded(store):
    try:
        with ramet.open(store, read_only=True) as db:
            return db["captions"].count("embedding IS NOT NULL")
    except (ramet.NotFoundError, ramet.InvalidError):
        return 0


def test_it_resumes_after_a_kill_and_then_computes_only_the_changes(tmp_path):
    folder, store = tmp_path / "stamps", tmp_path / "store"
    pictures = shutil.ignore_patterns("*.png", "*.svg", "*.ogg", "*.wav")
    files = sorted(shutil.copytree(STAMPS, folder, ignore=pictures).rglob("*.txt"))
    command = [sys.executable, EXAMPLE, folder, store]

    def run(*more):
        return subprocess.check_output([*command, *more], env=ENVIRONMENT, text=True).splitlines()

    with subprocess.Popen([*command, "--commit-seconds", "0"], env=ENVIRONMENT) as child:
        while (seen := embedded(store)) < 100:
            assert child.poll() is None
            time.sleep(0.02)
        child.kill()
    kept = embedded(store)
    assert seen <= kept < len(files)
    assert run() == [f"{len(files)} captions, 0 changed, {len(files) - kept} embedded"]

    for number in range(5):
        (folder / f"new{number}.txt").write_text(f"A lighthouse, number {number}.\n")
    for file in files[:3]:
        file.write_text("A harpsichord.\n")
    summary, nearest, *_ = run("--query", "an old keyboard instrument, like a harpsichord")
    assert (summary, nearest) == (
        f"{len(files) + 5} captions, 8 changed, 8 embedded",
        "A harpsichord.",
    )
