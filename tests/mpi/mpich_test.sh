#!/usr/bin/env bash
# Halyard's library and header beside MPICH's. usage: mpich_test.sh BIN_DIR MPICH_PREFIX COMPILER
here=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=tests/support/script.sh
source "$here/../support/script.sh"
halyard=$1/../lib mpich=$2 compiler=$3
theirs=(-DMPI_ABI -isystem "$mpich/include")
ours=(-I "$here/../../include/halyard/mpi")

# One program prints every constant, type and function of MPICH's header, as each header has it.
header=$mpich/include/mpi_abi.h
{
  echo '#include <mpi.h>'
  echo '#include <cstddef>'
  echo '#include <iostream>'
  echo '#include <typeinfo>'
  echo '#define TYPE(x) std::cout << #x << " " << typeid(x).name() << std::endl;'
  echo '#define VALUE(x) std::cout << #x << " " << (intptr_t)(x) << " " << typeid(+(x)).name() << std::endl;'
  echo 'int main() {'
  grep -oP '^(#define |\s+)\KMPI_[A-Z0-9_]+(?=\s+[^\s;])' "$header" |
    grep -vE '^MPI_ABI_[ACO]' | sed 's/.*/VALUE(&)/'
  grep -oP '^\w+ \KP?MPI_\w+(?=\()|^typedef \w+ \(\KMPI_\w+|^(typedef .*|}) \KMPI_\w+(?=;)' "$header" |
    sed 's/.*/TYPE(&)/'
  echo 'VALUE(sizeof(MPI_Status)) VALUE(alignof(MPI_Status))'
  printf 'VALUE(offsetof(MPI_Status, MPI_%s))\n' SOURCE TAG ERROR internal
  echo '}'
} >abi.cpp
"$compiler" "${theirs[@]}" abi.cpp -o their_abi
"$compiler" "${ours[@]}" abi.cpp -o our_abi
(($(./their_abi | wc -l) > 1700))
diff <(./their_abi) <(./our_abi)

# Each pair of a name and a number in libmpi.so.12's table is as in the header of MPICH's own ABI,
# and the table lacks no constant that differs, but for sizes, addresses and those of MPI_T.
native=(-DMPICH_SKIP_MPICXX -isystem "$mpich/include")
grep -oP '\{\KMPIX?_\w+, -?\d\w*(?=\})' "$here/../../src/mpi/mpich/constants.hpp" >pairs
sed 's/\(.*\), \(.*\)/static_assert(int(\1) == int(\2));/' pairs |
  "$compiler" -std=c++20 "${native[@]}" -include mpi.h -fsyntax-only -x c++ -
grep -vE '^TYPE|sizeof|offsetof|VALUE.MPI_(ABI_|T_[^E]|MAX_|F_|BSEND|.*_FN|.*WEIGHT|.*_IGNORE|IN_PLACE|BUFFER_)' abi.cpp |
  sed 's/typeid(+(x)).name()/""/' >values.cpp
"$compiler" "${native[@]}" values.cpp -o their_values
"$compiler" "${ours[@]}" values.cpp -o our_values
comm -3 <(./their_values | sort) <(./our_values | sort) | awk '{ print $1 }' | sort -u >different
(($(wc -l <different) > 200))
# Two of these are second names, and the null file is a null pointer.
[[ $(cut -d, -f1 pairs | sort -u | comm -13 - different | xargs) == 'MPI_C_COMPLEX MPI_FILE_NULL MPI_LONG_LONG_INT' ]]

# build PROGRAM LIBRARIES LEFT_OUT FLAG...
build() {
  rm -f ./*.o
  for source in "$here"/*.cpp "$here"/*/*_test.cpp; do
    [[ $source =~ /($3)_test.cpp$ ]] || echo "$source"
  done | xargs -P 2 -n 1 "$compiler" -std=c++20 "${@:4}" -I "$here/.." -c
  # shellcheck disable=SC2086 # It has several words.
  "$compiler" ./*.o -pthread -L "$mpich/lib" -Wl,--no-as-needed $2 -Wl,--allow-shlib-undefined -o "$1"
}

build tests -lmpi_abi 'device|recovery' "${theirs[@]}"
# A compiler from conda may add a run path, which must not choose the library.
patchelf --remove-rpath tests
export UCX_NET_DEVICES=lo FI_PROVIDER=tcp FI_TCP_IFACE=lo
for ranks in 1 2 3; do
  LD_LIBRARY_PATH=$mpich/lib halyard-run -n $ranks ./tests >expected
  (($(wc -l <expected) > 30))
  LD_LIBRARY_PATH=$halyard halyard-run -n $ranks ./tests | diff - expected
done
# Only Halyard refuses this, which shows that it was the one that ran.
LD_LIBRARY_PATH=$halyard exits_with 55 halyard-run -n 1 ./tests unsupported
LD_LIBRARY_PATH=$halyard "$mpich/bin/mpiexec" -launcher fork -hosts 127.0.0.1 -iface lo -n 3 ./tests | diff - expected

# The same cases with MPICH's own ABI, its libraries for Fortran and C++, and each kind of run path.
build native '-lmpifort -lmpicxx -lmpi' 'device|recovery|own' "${native[@]}"
patchelf --force-rpath --set-rpath "$mpich/lib" native
halyard-run -n 2 ./native | diff - expected
for ranks in 1 2 3; do LD_BIND_NOW=1 halyard-run --abi mpich -n $ranks ./native | diff - expected; done
for name in fortran callbacks_with_a_state tools_count_their_users \
  short_floats_are_types_of_their_own a_distributed_array_has_blocks_of_19; do
  halyard-run --abi mpich -n 1 ./native $name
done
# The last of these fails on MPICH, which shows that Halyard was the one that ran.
exits_with 99 halyard-run -n 1 ./native tools_count_their_users
patchelf --remove-rpath native
patchelf --set-rpath "$mpich/lib" native
halyard-run --abi mpich -n 1 ./native tools_count_their_users
