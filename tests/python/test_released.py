"""This build beside the released one, which scripts/build-released.sh makes from the history."""

import os
import pickle
import re
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import pytest
import test_compatibility as sample
from new_features import FEATURES, contents

import ramet

HERE = Path(__file__).parent
RELEASED = HERE.parents[1] / "build" / "released"

pytestmark = pytest.mark.skipif(
    not (RELEASED / "built").exists(), reason="the released commit is not built, or not in history"
)


def released(code, *arguments):
    """Runs code with the released package, and gives the `result` that it may set."""
    script = (
        "import pickle, sys, ramet, pathlib, test_compatibility as sample\n"
        "from new_features import contents\n"
        f"assert ramet.__file__.startswith({str(RELEASED)!r})\n"
        "path, result = pathlib.Path(sys.argv[1]), None\n"
        f"{code}\n"
        "sys.stdout.buffer.write(pickle.dumps(result))"
    )
    variables = os.environ | {"PYTHONPATH": f"{RELEASED}/build/python:{HERE}"}
    command = [sys.executable, "-c", script, *arguments]
    return pickle.loads(subprocess.check_output(command, env=variables))


CHECK = "sample.check_store(ramet.open(path, allow_external=[sample.LICENCES]))"


def files(folder):
    return {p: p.read_bytes() for p in folder.rglob("*") if p.is_file() and p.name != "lock"}


def test_its_store_reads_the_same_here_and_takes_writes(tmp_path):
    path = tmp_path / "store"
    released("sample.write_store(path, path.parent)", path)
    before = files(path)
    with ramet.open(path, allow_external=[sample.LICENCES]) as store:
        sample.check_store(store)
        assert files(path) == before
        store["counting"].upsert({"n": 1})
        store.fork("more")["many"].update({"label": "new"}, where="id < 100")
        store.delete_branch("more")
        store.compact()
        store.repack()
        store.cleanup(timedelta(0))
    sample.check_store(ramet.open(path, allow_external=[sample.LICENCES]))
    released(CHECK, path)


def test_a_store_with_no_new_feature_reads_the_same_there(tmp_path):
    sample.write_store(tmp_path / "store", tmp_path)
    released(CHECK, tmp_path / "store")


TRY_EVERYTHING = """
import datetime
result = []
for step in (
    contents,
    lambda store: store.compact() and None,
    lambda store: store.cleanup(datetime.timedelta(0), grace=datetime.timedelta(0)) and None,
):
    try:
        with ramet.open(path) as store:
            result.append(step(store))
    except ramet.UnsupportedError as error:
        result.append(str(error))
"""


@pytest.mark.parametrize("name", FEATURES)
def test_a_new_feature_reads_the_same_there_or_is_refused_by_name(tmp_path, name):
    use, refusal = FEATURES[name]
    with ramet.open(tmp_path, auto_maintain=False) as store:
        use(store)
        wanted = contents(store)
    read, *_ = released(TRY_EVERYTHING, tmp_path)
    assert re.search(refusal, read) if refusal else read == wanted
    with ramet.open(tmp_path) as store:
        assert contents(store) == wanted
        store.verify()


def released_programs():
    for path in sorted(RELEASED.glob("examples/*.py")):
        yield pytest.param([sys.executable], path.read_text(), id=path.stem)
    for page in sorted([*RELEASED.glob("README.md"), *RELEASED.glob("docs/*.md")]):
        for language, command in {"python": [sys.executable], "sh": ["bash", "-eu"]}.items():
            text = "\n".join(
                re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)
            )
            if text and not re.search(r"s3://|^(import|from) (ramet\.)?(torch|ray)\b", text, re.M):
                yield pytest.param(command, text, id=f"{page.stem}-{language}")


@pytest.mark.parametrize(("interpreter", "text"), list(released_programs()))
def test_its_examples_run_here(tmp_path, ramet_command, interpreter, text):
    (tmp_path / "example").write_text(text)
    variables = os.environ | {"PATH": f"{Path(ramet_command).parent}:{os.environ['PATH']}"}
    subprocess.run([*interpreter, "example"], cwd=tmp_path, env=variables, check=True)


def test_its_c_example_runs_here_with_its_header(tmp_path):
    linking = [f"-L{sample.BUILD}", "-lramet", f"-Wl,-rpath,{sample.BUILD}"]
    source = [f"-I{RELEASED}/include", RELEASED / "examples" / "pets.c"]
    subprocess.run(["cc", *source, *linking], cwd=tmp_path, check=True)
    assert subprocess.check_output(["./a.out"], cwd=tmp_path) == b"version 2: whiskers\n"
    assert ramet.open(tmp_path / "pets.ramet")["pets"].get_blob(7, "photo") == b"whiskers"
