#!/usr/bin/env bash
# Builds a wheel in dist/ that carries the libraries that it needs.
set -euo pipefail
cd "$(dirname "$0")/.."
unset PYTHONPATH
export PATH=$PWD/.venv/bin:$PATH
rm -rf dist build/wheel/*.whl
.venv/bin/python -m build --wheel --outdir build/wheel -Cbuild-dir=build/wheel/cmake
.venv/bin/python scripts/repair_wheel.py build/wheel/*.whl
