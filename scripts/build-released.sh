#!/usr/bin/env bash
# Builds the released commit in build/released, for tests/python/test_released.py. In a checkout
# without that commit it does nothing, and those tests are skipped. Usage: build-released.sh JOBS
set -euo pipefail
cd "$(dirname "$0")/.."
commit=$(cat tests/compatibility/released-commit.txt)
folder=build/released

git cat-file -e "$commit^{commit}" 2>/dev/null || exit 0
[ "$(cat $folder/built 2>/dev/null)" != "$commit" ] || exit 0
rm -rf $folder
mkdir -p $folder
git archive "$commit" | tar -x -C $folder
cmake -G Ninja -S $folder -B $folder/build --log-level=WARNING -DCMAKE_C_FLAGS_RELEASE=-O0 \
    -DRAMET_PYTHON=ON -DPython_EXECUTABLE="$PWD/.venv/bin/python"
cmake --build $folder/build -j "$1" -t ramet_python >/dev/null
echo "$commit" >$folder/built
