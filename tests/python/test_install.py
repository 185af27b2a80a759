"""Installs Ramet outside the checkout, in each way that users do."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import ramet

ROOT = Path(__file__).parents[2]
BUILD = Path(ramet._native.__file__).parents[2]
CLEAN = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}


def run(*command, cwd, **variables):
    return subprocess.check_output(command, cwd=cwd, env=CLEAN | variables, text=True)


@pytest.mark.install
@pytest.mark.timeout(1200)
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_pip_gives_the_package_and_the_command(tmp_path, source):
    if source == "wheel":
        run(ROOT / "scripts" / "wheel.sh", cwd=ROOT)
        (package,) = (ROOT / "dist").glob("*manylinux*.whl")
    else:
        package = f"git+{ROOT.as_uri()}"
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
