"""Programs that were compiled with a released header, or as C++, work with this one."""

import re
import subprocess
from pathlib import Path

import pytest
from header_layout import layout

import ramet

ROOT = Path(__file__).parents[2]
HEADER = ROOT / "include" / "ramet.h"
BUILD = Path(ramet._native.__file__).parents[2]


def numbers(lines):
    return {name: [*map(int, rest)] for name, *rest in map(str.split, lines)}


def broken_promises(header):
    released = numbers((ROOT / "tests/compatibility/c-layouts.txt").read_text().splitlines())
    now = numbers(layout(header))
    for name, then in released.items():
        may_grow = released.get(f"{name}.size") == [0, 8]
        if name not in now or (now[name] < then if may_grow else now[name] != then):
            yield name
    for name in now.keys() - released.keys():
        # An old caller's padding, at the tail too, may hold anything.
        struct, _, member = name.partition(".")
        in_union = member.startswith("as.")
        if member and struct in released and not in_union and now[name] < released[struct]:
            yield name


def test_released_structs_and_enumerations_keep_their_layout():
    assert list(broken_promises(HEADER)) == []


@pytest.mark.parametrize(
    ("old", "new", "noticed"),
    [
        (
            "    bool dry_run;\n} ramet_cleanup",
            "    bool dry_run;\n    bool more;\n} ramet_cleanup",
            "more",
        ),
        ("    char id[33];", "    char id[33];\n    uint64_t more;", "ramet_commit"),
        ("    RAMET_EXISTS,", "    RAMET_MORE, RAMET_EXISTS,", "RAMET_EXISTS"),
    ],
    ids=["a member in tail padding", "growth without a size", "a moved enumerator"],
)
def test_the_check_notices(tmp_path, old, new, noticed):
    (tmp_path / "ramet.h").write_text(HEADER.read_text().replace(old, new, 1))
    assert any(name.endswith(noticed) for name in broken_promises(tmp_path / "ramet.h"))


@pytest.mark.parametrize(
    ("language", "compiler"), [("c", "c11"), ("cpp", "c++11"), ("cpp", "c++20")]
)
def test_the_examples_of_the_manual_run(tmp_path, language, compiler):
    page = (ROOT / "docs" / "c-api.md").read_text()
    (source,) = re.findall(rf"^```{language}\n(.*?)^```", page, re.M | re.S)
    (tmp_path / f"example.{language}").write_text(source)
    ramet.open(tmp_path / "pets.ramet").create_table("pets", [{"id": 1, "name": "Miso"}], key="id")
    command = ["cc" if language == "c" else "c++", f"-std={compiler}", f"example.{language}"]
    command += ["-Wall", "-Wextra", "-Wpedantic", "-Werror", f"-I{HEADER.parent}"]
    subprocess.run(
        [*command, f"-L{BUILD}", "-lramet", f"-Wl,-rpath,{BUILD}"], cwd=tmp_path, check=True
    )
    printed = subprocess.check_output(["./a.out"], cwd=tmp_path, text=True)
    assert printed == {"c": "Miso\n", "cpp": "version 1\n"}[language]
