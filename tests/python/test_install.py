"""Installs Ramet outside the checkout, in each way that users do."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import ramet

ROOT = Path(__file__).parents[2]
BUILD = Path(ramet._native.__file__).parents[2]
STAMPS = Path("/usr/share/tuxpaint/stamps")
CLEAN = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}


def run(*command, cwd, **variables):
    return subprocess.check_output(command, cwd=cwd, env=CLEAN | variables, text=True)


@pytest.fixture(scope="module")
def wheel():
    run(ROOT / "scripts" / "wheel.sh", cwd=ROOT)
    (path,) = (ROOT / "dist").glob("*.whl")
    return path


@pytest.mark.install
@pytest.mark.timeout(1200)
def test_the_wheel_is_small_and_needs_only_an_old_glibc(wheel):
    verdict = " ".join(run(sys.executable, "-m", "auditwheel", "show", wheel, cwd=ROOT).split())
    assert 'is consistent with the following platform tag: "manylinux_2_28_' in verdict
    assert wheel.stat().st_size < 20_000_000


def check_curation(python, folder, **variables):
    shutil.copy(ROOT / "examples" / "curate.py", folder)
    lines = run(python, "curate.py", STAMPS, "work", cwd=folder, **variables).splitlines()
    paths = {str(path.relative_to(STAMPS)) for path in STAMPS.rglob("*.png")}
    dropped = {line.split()[1] for line in lines if line.startswith("delete ")}
    erased = {path for path in paths if "/fireman" in path}
    assert "people/fireman240a.png" in dropped and len(dropped) < 10
    assert "update animals/birds/cartoon/tux.png cartoon -> birds" in lines
    released = len(paths - dropped)
    assert lines[-4:-2] == [f"{released} pictures in an epoch", f"{released} rows in Iceberg"]
    assert set(lines[-2].split()[1:]) == erased
    for name in ("mine", "hub"):
        table = ramet.open(folder / "work" / name).at("v1")["pictures"]
        assert {row["path"] for row in table.scan(["path"]).to_pylist()} == paths - dropped - erased


@pytest.mark.torch
def test_the_whole_job(tmp_path):
    check_curation(sys.executable, tmp_path, PYTHONPATH=str(BUILD / "python"))


@pytest.mark.install
@pytest.mark.timeout(1800)
def test_the_whole_job_from_the_wheel(tmp_path, wheel):
    run(sys.executable, "-m", "venv", "env", cwd=tmp_path)
    run("env/bin/pip", "install", "--no-compile", f"{wheel}[iceberg,torch]", "pillow", cwd=tmp_path)
    check_curation("env/bin/python", tmp_path)
    shutil.rmtree(tmp_path / "env")


@pytest.mark.install
@pytest.mark.timeout(1200)
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_pip_gives_the_package_and_the_command(request, tmp_path, source):
    package = request.getfixturevalue("wheel") if source == "wheel" else f"git+{ROOT.as_uri()}"
    run(sys.executable, "-m", "venv", "env", cwd=tmp_path)
    run("env/bin/pip", "install", package, cwd=tmp_path)
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.S)
    run("env/bin/python", "-c", example, cwd=tmp_path)
    assert "Mochi" in run("env/bin/ramet", "get", "pets.ramet", "pets", "1", cwd=tmp_path)
    if source == "wheel":
        (extension,) = tmp_path.glob("env/lib/*/site-packages/ramet/_native*.so")
        loaded = re.findall(r"=> (\S+)", run("ldd", extension, cwd=tmp_path))
        outside = {Path(path).name.split(".")[0] for path in loaded if str(tmp_path) not in path}
        assert outside <= {"libc", "libm", "libpthread", "libdl", "librt", "libresolv", "libgcc_s"}


@pytest.fixture
def prefix(tmp_path):
    run("cmake", "--install", BUILD, "--prefix", tmp_path / "prefix", cwd=tmp_path)
    return tmp_path / "prefix"


def test_a_c_program_builds_with_pkg_config(tmp_path, prefix):
    (description,) = prefix.rglob("ramet.pc")
    found = {"PKG_CONFIG_PATH": str(description.parent)}
    flags = run("pkg-config", "--cflags", "--libs", "ramet", cwd=tmp_path, **found).split()
    run("cc", "-std=c11", "-Wall", "-Werror", ROOT / "examples" / "pets.c", *flags, cwd=tmp_path)
    output = run("./a.out", cwd=tmp_path, LD_LIBRARY_PATH=str(description.parents[1]))
    assert output == "version 2: whiskers\n"
    assert ramet.open(tmp_path / "pets.ramet")["pets"].get_blob(7, "photo") == b"whiskers"


def test_a_c_program_builds_with_cmake(tmp_path, prefix):
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.22)
        project(pets C)
        find_package(ramet REQUIRED)
        foreach(kind ramet static)
          add_executable(with_${{kind}} "{ROOT}/examples/pets.c")
          target_link_libraries(with_${{kind}} ramet::${{kind}})
        endforeach()
    """)
    run("cmake", "-G", "Ninja", "-B", "out", f"-DCMAKE_PREFIX_PATH={prefix}", cwd=tmp_path)
    run("cmake", "--build", "out", cwd=tmp_path)
    assert run("out/with_ramet", cwd=tmp_path) == "version 2: whiskers\n"
    assert run("out/with_static", cwd=tmp_path) == "version 3: whiskers\n"
