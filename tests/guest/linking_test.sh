#!/usr/bin/env bash
# usage: linking_test.sh PROGRAMS LIBRARY COMPILER INCLUDE_PATH CASE
library=$2 compiler=$3 case=$5
export CPLUS_INCLUDE_PATH=${4%:/usr/include}
# shellcheck source=tests/support/script.sh
source "$(dirname "$0")/../support/script.sh" "$1"

# link OPTION...: makes ./program of program.cpp
link() {
  "$compiler" -std=c++20 -pthread "$@" program.cpp -o program -Wl,--no-as-needed,--allow-shlib-undefined \
    "$library" -Wl,-rpath,"$(dirname "$library")"
}

# with_ucx_release MINOR COMMAND...: UCX says that it is that release
with_ucx_release() {
  cat >release.cpp <<SOURCE
extern "C" void ucp_get_version(unsigned* a, unsigned* b, unsigned* c) { *a = 1, *b = $1, *c = 0; }
extern "C" const char* ucp_get_version_string() { return "1.$1.0"; }
SOURCE
  "$compiler" -shared -fPIC release.cpp -o release.so
  LD_PRELOAD=$PWD/release.so "${@:2}"
}

case $case in
  asio_macros)
    printf '#include <halyard/core/version.hpp>\nint main() {}\n' >program.cpp
    link -DBOOST_ASIO_NO_DEPRECATED -DBOOST_ASIO_RECYCLING_ALLOCATOR_CACHE_SIZE=2
    ./program
    macros=(BOOST_ASIO_{ENABLE_HANDLER_TRACKING,DISABLE_THREADS,DISABLE_EPOLL,DISABLE_EVENTFD,NO_TYPEID}
      BOOST_ASIO_{USE_TS_EXECUTOR_AS_DEFAULT,DISABLE_SMALL_BLOCK_RECYCLING,RECYCLING_ALLOCATOR_CACHE_SIZE=8})
    exits_with 1 link -O2 -fdata-sections -ffunction-sections -Wl,--gc-sections "${macros[@]/#/-D}"
    for macro in "${macros[@]%=*}"; do grep -F "program_and_library_must_agree_on_$macro" errors; done
    ;;
  signals)
    cat >program.cpp <<'SOURCE'
#include <csignal>
int main() {
  for (int signal = 1; signal < SIGRTMIN; ++signal) {
    struct sigaction action{};
    sigaction(signal, nullptr, &action);
    if (action.sa_handler != (signal == SIGHUP ? HANG_UP : SIG_DFL)) return signal;
  }
}
SOURCE
    link -DHANG_UP=SIG_DFL
    env --default-signal ./program
    link -DHANG_UP=SIG_IGN
    env --default-signal nohup ./program
    ;;
  static_tls)
    for file in "$library" "$(dirname "$library")/libmpi_abi.so"; do
      [[ -e $file ]] || continue
      size=$(readelf -lW "$file" | awk '$1 == "TLS" { print $6 }')
      ((${size:-0} <= 64))
    done
    ;;
  older_ucx)
    fails_with 'UCX version 1.12.0, which is older than the 1.' with_ucx_release 12 halyard-info
    # The system's own is older if the library was built with conda's.
    for folder in /usr/lib/*-linux-gnu ${OLDER_UCX:+"$OLDER_UCX"}; do
      [[ -e $folder/libucp.so.0 ]] || continue
      older=(env "LD_PRELOAD=$(echo "$folder"/libuc{m,s,t,p}.so.0)" halyard-info)
      "${older[@]}" >report
      grep 'over shared memory (sysv/memory' report
      HALYARD_TRANSPORT=ucx UCX_TLS=tcp,self "${older[@]}" >report
      grep -i 'over tcp (tcp/lo' report
    done
    ;;
esac
