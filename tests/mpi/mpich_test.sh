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

for source in "$here"/*.cpp "$here"/*/*_test.cpp; do
  [[ $source == */device_test.cpp || $source == */recovery_test.cpp ]] || echo "$source"
done | xargs -P 2 -n 1 "$compiler" -std=c++20 "${theirs[@]}" -I "$here/.." -c
"$compiler" ./*.o -pthread -L "$mpich/lib" -lmpi_abi -Wl,--allow-shlib-undefined -o tests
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
