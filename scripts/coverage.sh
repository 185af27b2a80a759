#!/usr/bin/env bash
# Line coverage of src/ by the C and Python tests. Fails below 90%. Usage: scripts/coverage.sh JOBS
set -euo pipefail
cd "$(dirname "$0")/.."
build=build/coverage
cmake -G Ninja -S . -B $build --log-level=WARNING -DRAMET_TESTS=ON -DRAMET_PYTHON=ON \
    -DPython_EXECUTABLE="$PWD/.venv/bin/python" -DCMAKE_BUILD_TYPE=Debug \
    -DCMAKE_C_FLAGS_DEBUG="-Og --coverage"
cmake --build $build -j "$1"
find $build -name '*.gcda' -delete
ctest --test-dir $build -j "$1" --output-on-failure
# An instrumented library cannot be linked without the flag, which the tests of installing do.
# It also exports more symbols.
PYTHONPATH=$PWD/$build/python .venv/bin/python -m pytest -q -n "$1" \
    -k 'not s3- and not c_program and not libraries_export'
.venv/bin/gcovr --root . --filter src/ --gcov-ignore-parse-errors all -j "$1" \
    --html-details $build/coverage.html --txt $build/coverage.txt --print-summary \
    --fail-under-line 90 $build/CMakeFiles/ramet_objects.dir
