#!/usr/bin/env bash
# usage: consumer_test.sh CMAKE COMPILER BUILD_DIR prefix=[DEPENDENCIES] WAY
set -euo pipefail
cmake=$1 compiler=$2 build_dir=$3 dependencies=${4#prefix=} way=$5
here=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=tests/support/script.sh
source "$here/../support/script.sh" "$(dirname "$cmake")"
# shellcheck source=tests/package/manual.sh
source "$here/manual.sh"

# What activating a conda environment would set for its linker.
export LDFLAGS=${dependencies:+-Wl,-rpath-link,$dependencies/lib}

install_and_move() {
  cmake --install "$build_dir" --prefix "$work/first" >/dev/null
  mv "$work/first" "$work/moved"
  PKG_CONFIG_PATH=$(dirname "$(find "$work/moved" -name halyard.pc)")
  export PKG_CONFIG_PATH
}

write_tutorial() {
  block_that_starts_with '# CMakeLists.txt' >CMakeLists.txt
  block_that_starts_with '// ping_pong.cpp' >ping_pong.cpp
}

# play_tutorial CMAKE_OPTION...
play_tutorial() {
  cmake -B build -DCMAKE_CXX_COMPILER="$compiler" "$@"
  cmake --build build --parallel 2
  env -i build/ping_pong >served &
  eventually grep -q 'Listening at' served
  [[ $(env -i build/ping_pong "$(cut -d' ' -f3 served)") == 'The ball came back 1000 times' ]]
  wait $!
}

# build_with_pkg_config NAME
build_with_pkg_config() {
  block_that_starts_with "// $1.cpp" >"$1.cpp"
  read -ra flags < <(pkg-config --cflags --libs halyard)
  "$compiler" -std=c++20 -Wall -Wextra -Werror "$1.cpp" "${flags[@]}" ${LDFLAGS:+"$LDFLAGS"} -o "$1"
}

case $way in
  find_package)
    install_and_move
    write_tutorial
    play_tutorial -DCMAKE_PREFIX_PATH="$work/moved"
    ;;
  fetch_content)
    git init --quiet --initial-branch=main halyard
    cp -r "$sources"/{CMakeLists.txt,LICENSE,cmake,include,src} halyard
    git -C halyard add .
    git -C halyard -c user.name=test -c user.email= -c commit.gpgsign=false commit --quiet -m 'The sources'
    write_tutorial
    block_that_starts_with '# In place of find_package.' | sed "s|GIT_URL|file://$work/halyard|" >fetch
    sed -i -e '/^find_package/{r fetch' -e 'd}' CMakeLists.txt
    play_tutorial -DCMAKE_PREFIX_PATH="$dependencies"
    [[ -d build/_deps/halyard-src/.git ]]
    ;;
  archive)
    cpack --config "$build_dir/CPackConfig.cmake" -B packages
    tar xf packages/halyard-*.tar.gz
    write_tutorial
    play_tutorial -DCMAKE_PREFIX_PATH="$(echo "$work"/halyard-*)"
    ;;
  debian)
    cpack --config "$build_dir/CPackConfig.cmake" -B packages -G DEB
    dpkg-deb --field packages/halyard_*.deb Depends | grep 'libboost.*-dev.*libucx'
    dpkg-deb --extract packages/halyard_*.deb root
    env -i root/opt/halyard/bin/ping_pong
    ;;
  pkg_config)
    install_and_move
    build_with_pkg_config hello
    [[ $(env -i ./hello) == 'hello, world' ]]
    build_with_pkg_config sum
    [[ $(env -i moved/bin/halyard-run -n 4 ./sum) == 'The ranks add up to 6' ]]
    ;;
  fragments)
    install_and_move
    read -ra flags < <(pkg-config --cflags halyard)
    fragments >fragments.cpp
    "$compiler" -std=c++20 "${flags[@]}" -include "$here/fragment_context.hpp" -fsyntax-only fragments.cpp
    ;;
  mpi)
    install_and_move
    export CC=${compiler/%[gc]++/cc} PATH=$work/moved/bin:$PATH
    [[ -x $CC ]] || CC='cc'
    export HALYARD_CC=$CC
    halyard-mpicc -std=c99 -pedantic -Wall -Wextra -Werror "$here/mpi_consumer/ranks.c" -o "$work/by_wrapper"
    HALYARD_CXX=$compiler halyard-mpicxx -x c++ "$here/mpi_consumer/ranks.c" -o "$work/by_cxx_wrapper"
    cmake -S "$here/mpi_consumer" -B "$work" -DCMAKE_PREFIX_PATH="$work/moved" -DMPI_C_COMPILER=halyard-mpicc
    cmake --build "$work"
    for program in by_wrapper by_cxx_wrapper by_target by_find_mpi; do
      [[ $(env -i "$work/moved/bin/halyard-run" -n 3 "$work/$program") == 'The ranks add up to 3' ]]
    done
    "$CC" "$here/mpi_consumer/opens_mpich.c" -ldl -o "$work/opens_mpich"
    [[ $(env -i "$work/moved/bin/halyard-run" --abi mpich -n 2 "$work/opens_mpich" | xargs) == '2 2' ]]
    [[ ! -e $work/moved/include/mpi.h && ! -e $work/moved/bin/mpicc ]]
    [[ $(find "$work/moved" -name libmpi.so.12) == */halyard/mpich/libmpi.so.12 ]]
    ;;
  headers)
    install_and_move
    read -ra flags < <(pkg-config --cflags halyard)
    find "$work/moved/include" -name '*.hpp' -print0 | while read -rd '' header; do
      echo "#include \"$header\"" | "$compiler" -std=c++20 "${flags[@]}" -x c++ - -fsyntax-only -MD -MF "$work/used"
      if grep -E '/(ucp|ucs|spdlog)/' "$work/used"; then exit 1; fi
    done
    ;;
esac
