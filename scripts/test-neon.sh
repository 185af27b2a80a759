#!/bin/sh
# Cross-builds the distance kernels for arm64, and runs their test under emulation.
# On Debian it needs gcc-aarch64-linux-gnu, libc6-dev-arm64-cross and qemu-user.
set -eu
cd "$(dirname "$0")/.."

for tool in aarch64-linux-gnu-gcc qemu-aarch64; do
    if ! command -v "$tool" >/dev/null; then
        echo "$tool is missing: install gcc-aarch64-linux-gnu, libc6-dev-arm64-cross and qemu-user" >&2
        exit 1
    fi
done

folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
aarch64-linux-gnu-gcc -std=c11 -O3 -Wall -Wextra -Werror -static -Iinclude -Isrc \
    src/search/kernel*.c tests/c/test_kernels.c -lm -o "$folder/test_kernels"
qemu-aarch64 "$folder/test_kernels" neon
