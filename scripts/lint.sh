#!/usr/bin/env bash
# Runs every linter. Usage: scripts/lint.sh BUILD_FOLDER JOBS
set -euo pipefail
cd "$(dirname "$0")/.."

.venv/bin/python scripts/check_layers.py
git ls-files '*.c' '*.h' | xargs clang-format --dry-run --Werror
.venv/bin/ruff check -q .
.venv/bin/ruff format -q --check .
.venv/bin/mypy
# The fuzzers are built apart, so clang-tidy is given the flags that they need.
git ls-files '*.c' | xargs -P "$2" -n 8 clang-tidy -p "$1" --quiet \
    --extra-arg=-I"$PWD"/src \
    --extra-arg=-I"$PWD"/cli --extra-arg=-I"$PWD"/tests/c 2> >(grep -v ' generated\.$' >&2)
echo "The linters found nothing."
