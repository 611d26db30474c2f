#!/bin/sh
# Installs a build, moves the result, and builds three outside programs against it.
# usage: check.sh CMAKE CXX BUILD_DIR
set -eu
cmake=$1 cxx=$2 build=$3
here=$(dirname "$0")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

"$cmake" --install "$build" --component cpp --prefix "$work/first"
mv "$work/first" "$work/prefix"

"$cmake" -S "$here/consumer" -B "$work/build" -DCMAKE_CXX_COMPILER="$cxx" \
  -DCMAKE_PREFIX_PATH="$work/prefix"
"$cmake" --build "$work/build"
"$work/build/consumer"

PKG_CONFIG_LIBDIR=$(dirname "$(find "$work/prefix" -name devhal.pc)")
export PKG_CONFIG_LIBDIR
# shellcheck disable=SC2046 # The flags are meant to split.
"$cxx" -std=c++11 -Wall -Wextra -pedantic -Werror "$here/mxnet_program.cpp" -o "$work/mxnet" \
  $(pkg-config --cflags --libs devhal)
output=$(LD_LIBRARY_PATH=$(pkg-config --variable=libdir devhal) "$work/mxnet")
test "$output" = "freed after main"

# shellcheck disable=SC2046
"$cxx" -xc -std=c99 -Wall -Wextra -pedantic -Werror "$here/../../examples/streams.c" -o "$work/c" \
  $(pkg-config --cflags --libs devhal)
output=$(LD_LIBRARY_PATH=$(pkg-config --variable=libdir devhal) "$work/c")
test "$output" = "5 14 14 50"
