"""Runs the examples of the README and docs/, and checks their links and the order of layers."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
HEAVY = {"torch": pytest.mark.torch, "ray": pytest.mark.ray}

START_RAY = f"""
import atexit, sys
sys.path.append({str(Path(__file__).parent)!r})
from ray_cluster import local_cluster
cluster = local_cluster()
cluster.__enter__()
atexit.register(cluster.__exit__, None, None, None)
"""


def blocks_of(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)


def examples():
    """A page's blocks share their state, so each script runs them from the first.

    Those from the first that imports a large package on belong to that package's target.
    """
    for page in PAGES:
        if blocks := blocks_of(page, "sh"):
            yield pytest.param(["bash", "-euo", "pipefail"], blocks, id=f"{page.stem}-sh")
        blocks = blocks_of(page, "python")
        light = blocks
        for package, mark in HEAVY.items():
            uses = [
                bool(re.search(rf"^(import|from) (ramet\.)?{package}\b", b, re.M)) for b in blocks
            ]
            if any(uses):
                light = light[: uses.index(True)]
                script = [START_RAY, *blocks] if package == "ray" else blocks
                yield pytest.param(
                    [sys.executable], script, id=f"{page.stem}-{package}", marks=mark
                )
        if light:
            yield pytest.param([sys.executable], light, id=page.stem)


@pytest.mark.parametrize(("interpreter", "blocks"), list(examples()))
def test_examples_run(interpreter, blocks, tmp_path, ramet_command, request):
    script = tmp_path / "example"
    script.write_text("\n".join(blocks))
    variables = os.environ | {"PATH": f"{Path(ramet_command).parent}:{os.environ['PATH']}"}
    if "s3://" in script.read_text():
        server = request.getfixturevalue("s3_server")
        script.write_text(script.read_text().replace("s3://bucket", f"s3://{server.make_bucket()}"))
        variables |= server.environment
    subprocess.run([*interpreter, script], cwd=tmp_path, env=variables, check=True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [p.name for p in (ROOT / "docs").glob("*.md") if f"(docs/{p.name})" not in readme] == []


def test_the_layer_check_notices_a_wrong_include(tmp_path):
    for name, text in {
        "src/base/a.c": '#include "state/b.h"',
        "src/state/b.h": '#include "base/a.h"',
        "src/maintain/cleanup/d.c": '#include "maintain/clone/e.h"',
        "src/maintain/clone/e.h": '#include "maintain/cleanup/d.h"',
        "src/maintain/stray/f.c": "",
        "cli/c.c": '#include "state/b.h"',
    }.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(text)
    command = [sys.executable, ROOT / "scripts" / "check_layers.py", tmp_path]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 1
    found = [Path(line.split()[0]).name for line in result.stderr.splitlines()]
    assert found == ["a.c", "d.c", "f.c", "c.c"]
