"""The examples of the record stores run, and their own assertions hold."""

import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize(
    ("name", "output"),
    [
        ("agent_memory", "At the snapshot: Take the 9:00 flight"),
        ("rollout_workers", "4 workers wrote 300 messages"),
        ("datagen_resume", "The second run did only [('dog', 'polish'), "),
    ],
)
def test_example(name, output):
    done = subprocess.run([sys.executable, EXAMPLES / f"{name}.py"], capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
    assert output in done.stdout
