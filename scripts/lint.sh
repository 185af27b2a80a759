#!/usr/bin/env bash
# Runs every linter. Usage: scripts/lint.sh BUILD_FOLDER JOBS
set -euo pipefail
cd "$(dirname "$0")/.."

.venv/bin/python scripts/check_layers.py
git ls-files '*.c' '*.h' | xargs clang-format --dry-run --Werror
.venv/bin/ruff check -q .
.venv/bin/ruff format -q --check .
.venv/bin/mypy
exec 2> >(grep -v ' generated\.$' >&2)
git ls-files '*.c' ':!fuzz' ':!examples' | xargs -P "$2" -n 8 clang-tidy -p "$1" --quiet
# These are built apart, so the build folder does not know their flags.
git ls-files 'fuzz/*.c' 'examples/*.c' | xargs -P "$2" -I {} clang-tidy --quiet {} -- \
    -std=c11 -D_GNU_SOURCE -Wall -Wextra -Iinclude -Isrc -Icli -Ifuzz -Itests/c
echo "The linters found nothing."
