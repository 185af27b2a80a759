#!/bin/sh
# Builds the fuzzers in build/fuzz with clang, and runs each for some seconds.
#
#   scripts/fuzz.sh [seconds] [target...]
#
# The default is 60 seconds for every target in fuzz/. Each keeps its corpus, its log and any input
# that failed in build/fuzz/runs/<target>. To replay one: build/fuzz/fuzz/fuzz_<target> <input>
set -eu
cd "$(dirname "$0")/.."
build=build/fuzz
seconds=60
case ${1:-} in [0-9]*) seconds=$1 && shift ;; esac
targets=${*:-$(basename -s .c fuzz/*.c)}

# One build at a time, so that several targets can be started side by side.
mkdir -p $build
(
    flock 9
    [ -f $build/build.ninja ] ||
        cmake -S . -B $build -G Ninja -DCMAKE_C_COMPILER="${CLANG:-clang}" -DRAMET_FUZZ=ON \
            -DRAMET_SANITIZE=address,undefined -DCMAKE_BUILD_TYPE=Debug \
            -DCMAKE_C_FLAGS="-O1 -fsanitize=fuzzer-no-link" -DCMAKE_C_FLAGS_DEBUG=-gline-tables-only
    for target in $targets; do cmake --build $build --target "fuzz_$target"; done
) 9>$build/lock

export UBSAN_OPTIONS="${UBSAN_OPTIONS:-print_stacktrace=1}"
export ASAN_OPTIONS="${ASAN_OPTIONS:-quarantine_size_mb=32:malloc_context_size=6}"
failed=0
for target in $targets; do
    run=$build/runs/$target
    mkdir -p "$run/corpus"
    # Other writers use codecs and encodings that ours do not, so take their files if they are here.
    others=
    case $target in
    parquet) length=24000 others=../shared/corpus/parquet ;;
    ipc) length=24000 others=../shared/corpus/arrow ;;
    filter | csv) length=1024 ;;
    checkpoint) length=2048 ;;
    log | tar) length=6144 ;;
    *) length=12000 ;;
    esac
    [ -d "$others" ] || others=
    if RAMET_FUZZ_SEEDS=$run/corpus "$build/fuzz/fuzz_$target" -max_total_time="$seconds" \
        -max_len=$length -timeout=10 -rss_limit_mb=1024 -malloc_limit_mb=256 -close_fd_mask=2 \
        -entropic=0 -len_control=0 -keep_seed=1 -print_final_stats=1 -artifact_prefix="$run/" \
        "$run/corpus" $others >"$run/log" 2>&1; then
        echo "$target: $(grep DONE "$run/log")"
    else
        tail -n 60 "$run/log"
        echo "$target: FAILED; see $run/log"
        failed=1
    fi
done
exit $failed
