#!/usr/bin/env bash
# Cross-builds the command and some C tests for arm64, and runs those tests under emulation.
# Usage: scripts/test-neon.sh JOBS
set -euo pipefail
cd "$(dirname "$0")/.."
tests=(kernels search base arrow_columns arrow_values expr parquet store)

PKG_CONFIG_LIBDIR=/usr/lib/aarch64-linux-gnu/pkgconfig:/usr/share/pkgconfig \
    cmake -G Ninja -S . -B build/arm64 --log-level=WARNING -DRAMET_WERROR=ON -DRAMET_TESTS=ON \
    -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 \
    -DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc -DCMAKE_CROSSCOMPILING_EMULATOR=qemu-aarch64
cmake --build build/arm64 -j "$1" -t ramet_cli "${tests[@]/#/test_}"
ctest --test-dir build/arm64 -j "$1" --output-on-failure -R "^test_($(IFS='|' && echo "${tests[*]}"))$"
