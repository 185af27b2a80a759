#!/usr/bin/env bash
# Builds a wheel in dist/ that carries its libraries, and needs only glibc 2.28.
set -euo pipefail
cd "$(dirname "$0")/.."
unset PYTHONPATH
prefix=$PWD/.venv/manylinux
export PATH=$PWD/.venv/bin:$PATH CC=$prefix/bin/$HOSTTYPE-conda-linux-gnu-gcc

# Two libraries are the system's, and need no newer glibc. conda-forge has no Snowball, and its
# xxHash cannot pick AVX2 at run time.
system=$(dirname "$(realpath "$(gcc -print-file-name=libstemmer.so)")")
cp -a "$system"/lib{stemmer,xxhash}.so* "$prefix/lib"
cp /usr/include/{libstemmer.h,xxh*.h} "$prefix/include"
sed "s|^prefix=.*|prefix=$prefix|; s|^libdir=.*|libdir=$prefix/lib|" \
    "$system/pkgconfig/libxxhash.pc" >"$prefix/lib/pkgconfig/libxxhash.pc"
# Debian keeps one of Python's headers where only its own compiler looks.
triplet=$(gcc -dumpmachine)
mkdir -p "$prefix/include/$triplet"
ln -sf "/usr/include/$triplet"/python3* "$prefix/include/$triplet"

rm -rf dist build/wheel/*.whl
PKG_CONFIG_LIBDIR=$prefix/lib/pkgconfig CMAKE_PREFIX_PATH=$prefix \
    LDFLAGS="-Wl,-rpath-link,$prefix/lib" \
    python -m build --wheel --outdir build/wheel -Cbuild-dir=build/wheel/cmake \
    -Ccmake.define.CMAKE_C_STANDARD_LIBRARIES=-liconv
LD_LIBRARY_PATH=$prefix/lib python scripts/repair_wheel.py \
    --strip --plat "manylinux_2_28_$HOSTTYPE" build/wheel/*.whl
