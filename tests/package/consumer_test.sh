#!/usr/bin/env bash
# usage: consumer_test.sh CMAKE COMPILER BUILD_DIR prefix=[DEPENDENCIES] WAY
set -euo pipefail
cmake=$1 compiler=$2 build_dir=$3 dependencies=${4#prefix=} way=$5
here=$(cd "$(dirname "$0")" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# What activating a conda environment would set for its linker.
export LDFLAGS=${dependencies:+-Wl,-rpath-link,$dependencies/lib}

install_and_move() {
  "$cmake" --install "$build_dir" --prefix "$work/first" >/dev/null
  mv "$work/first" "$work/moved"
  PKG_CONFIG_PATH=$(dirname "$(find "$work/moved" -name halyard.pc)")
  export PKG_CONFIG_PATH
}

build_with_cmake() {
  "$cmake" -S "$here/consumer" -B "$work" -DCMAKE_CXX_COMPILER="$compiler" "$@"
  "$cmake" --build "$work" --parallel 2
}

case $way in
  find_package)
    install_and_move
    build_with_cmake -DCMAKE_PREFIX_PATH="$work/moved"
    ;;
  fetch_content)
    build_with_cmake -DCMAKE_PREFIX_PATH="$dependencies" -DHALYARD_SOURCES="$here/../.."
    ;;
  pkg_config)
    install_and_move
    read -ra flags < <(pkg-config --cflags --libs halyard)
    "$compiler" -std=c++20 "$here/consumer/hello.cpp" "${flags[@]}" ${LDFLAGS:+"$LDFLAGS"} -o "$work/hello"
    ;;
  mpi)
    install_and_move
    export CC=${compiler/%[gc]++/cc} PATH=$work/moved/bin:$PATH
    [[ -x $CC ]] || CC='cc'
    export HALYARD_CC=$CC
    halyard-mpicc -std=c99 -pedantic -Wall -Wextra -Werror "$here/mpi_consumer/ranks.c" -o "$work/by_wrapper"
    HALYARD_CXX=$compiler halyard-mpicxx -x c++ "$here/mpi_consumer/ranks.c" -o "$work/by_cxx_wrapper"
    "$cmake" -S "$here/mpi_consumer" -B "$work" -DCMAKE_PREFIX_PATH="$work/moved" -DMPI_C_COMPILER=halyard-mpicc
    "$cmake" --build "$work"
    for program in by_wrapper by_cxx_wrapper by_target by_find_mpi; do
      [[ $(env -i "$work/moved/bin/halyard-run" -n 3 "$work/$program") == 'The ranks add up to 3' ]]
    done
    [[ ! -e $work/moved/include/mpi.h && ! -e $work/moved/bin/mpicc ]]
    exit
    ;;
  headers)
    install_and_move
    read -ra flags < <(pkg-config --cflags halyard)
    find "$work/moved/include" -name '*.hpp' -print0 | while read -rd '' header; do
      echo "#include \"$header\"" | "$compiler" -std=c++20 "${flags[@]}" -x c++ - -fsyntax-only -MD -MF "$work/used"
      if grep -E '/(ucp|ucs|spdlog)/' "$work/used"; then exit 1; fi
    done
    exit
    ;;
esac
[[ $(env -i "$work/hello") == "hello, world" ]]
