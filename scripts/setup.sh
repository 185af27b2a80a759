#!/usr/bin/env bash
# Installs what one kind of work needs and the machine lacks: Debian or Ubuntu packages, and Python
# packages into .venv. Usage: scripts/setup.sh KIND, for a kind at the end of this file.
set -euo pipefail
cd "$(dirname "$0")/.."
root=()
[ "$(id -u)" = 0 ] || root=(sudo)

system() {
    if ! command -v dpkg-query >/dev/null; then
        echo "This is not Debian or Ubuntu. Going on as if the like of these were installed: $*" >&2
        return
    fi
    local missing=()
    for package in "$@"; do
        local names=("$package")
        [[ $package = *:* ]] || names=("$package:$(dpkg --print-architecture)" "$package:all")
        [ "$(dpkg-query -W -f '${db:Status-Status}' "${names[@]}" 2>/dev/null)" = installed ] ||
            missing+=("$package")
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    echo "Installing ${missing[*]}"
    "${root[@]}" apt-get update -qq
    "${root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# Installs requirements/NAME.txt, with any further arguments for pip, unless that is done already.
python_packages() {
    local list=requirements/$1.txt stamp=.venv/installed-$1.txt
    shift
    [ -x .venv/bin/pip ] || "${PYTHON:-/usr/bin/python3}" -m venv .venv
    if ! cmp -s "$list" "$stamp"; then
        echo "Installing $list"
        .venv/bin/pip install -q --disable-pip-version-check --no-compile -r "$list" "$@"
        cp "$list" "$stamp"
    fi
}

# An environment with the oldest release of each package that pyproject.toml admits.
oldest_peers() {
    local pins stamp=.venv/oldest/installed.txt
    pins=$(sed -n '/^dependencies/p; /^\[project.optional/,/^$/p' pyproject.toml |
        grep -oP '"\K[^"]+>=[^"]+' | sed 's/>=/==/')
    [ "$pins" != "$(cat $stamp 2>/dev/null)" ] || return 0
    echo "Installing" $pins
    .venv/bin/python -m venv .venv/oldest
    .venv/oldest/bin/pip install -q --disable-pip-version-check --no-compile pytest pytest-timeout \
        -r <(echo "$pins")
    echo "$pins" >$stamp
}

s3_server() {
    [ ! -x .venv/minio/bin/minio ] || return 0
    if command -v micromamba >/dev/null &&
        micromamba create -q -y -p "$PWD/.venv/minio" -c conda-forge minio-server >/dev/null; then
        return
    fi
    echo "MinIO could not be installed (that takes micromamba), so the S3 tests will use moto." >&2
    python_packages moto
}

# A compiler and libraries that need only glibc 2.28. ICU would double the wheel's size, so the
# solver must find builds of libcurl and libxml2 without it.
old_glibc() {
    local prefix=$PWD/.venv/manylinux arch=${HOSTTYPE/x86_64/64}
    [ ! -e "$prefix/lib/libarchive.so" ] || return 0
    command -v micromamba >/dev/null ||
        { echo "A wheel takes its compiler from conda-forge: install micromamba." >&2 && exit 1; }
    micromamba create -q -y -p "$prefix" >/dev/null
    echo "icu <0" >"$prefix/conda-meta/pinned"
    micromamba install -q -y -p "$prefix" -c conda-forge "gcc_impl_linux-$arch=14" \
        "sysroot_linux-$arch=2.28" zstd lz4-c snappy libdeflate brotli jansson libcurl openssl=3 \
        expat libutf8proc 'libarchive=*=lgpl*' zlib pcre2 >/dev/null
}

libraries=(libc6-dev libxxhash-dev libzstd-dev liblz4-dev libsnappy-dev libdeflate-dev libbrotli-dev
    libjansson-dev libcurl4-openssl-dev libssl-dev libexpat1-dev libutf8proc-dev zlib1g-dev
    libarchive-dev libstemmer-dev libpcre2-dev)

for_build() {
    system gcc binutils cmake ninja-build pkg-config "${libraries[@]}"
}

# Ubuntu also needs its ports archive among apt's sources.
for_arm64() {
    dpkg --print-foreign-architectures | grep -qx arm64 || "${root[@]}" dpkg --add-architecture arm64
    system gcc-aarch64-linux-gnu qemu-user libcmocka-dev:arm64 "${libraries[@]/%/:arm64}"
}

for_test() {
    for_build
    system g++ git ca-certificates openssl libcmocka-dev clang-format clang-tidy python3-venv \
        python3-dev rclone tzdata tuxpaint-stamps-default
    python_packages test
    python_packages old-lance --no-deps --upgrade --target .venv/old-lance
    s3_server
}

case "${1:-}" in
build) for_build ;;
demo) for_build && system tuxpaint-stamps-default ;;
test) for_test ;;
torch | ray | models | datasets | coverage) for_test && python_packages "$1" ;;
wheel) for_test && python_packages wheel && old_glibc ;;
bench)
    for_test && system dict-gcide wordnet-base && python_packages bench && python_packages torch &&
        python_packages wordllama --no-deps
    ;;
browser) for_test && system chromium chromium-driver && python_packages browser ;;
oldest) for_test && oldest_peers ;;
engines) for_test && system openjdk-17-jre-headless && python_packages engines ;;
neon) for_test && for_arm64 ;;
fuzz) for_test && system clang libclang-rt-dev llvm ;;
*) sed -n '2,3s/^# //p' "$0" >&2 && exit 2 ;;
esac
