#!/usr/bin/env bash
# The exports follow the table of functions. usage: table_test.sh LIB_DIR COMPILER
here=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=tests/support/script.sh
source "$here/../support/script.sh"

"$2" -E -P -x c++ "$here/../../include/halyard/mpi/mpi.h" | grep -v typedef |
  grep -oP '\bP?MPIX?_\w+(?= ?\((?!\*))' | sort -u >declared
(($(wc -l <declared) == 2 * (662 + 14)))
nm --dynamic --defined-only --format=just-symbols "$1/libmpi_abi.so.1" | sort | diff - declared

mpich=$1/halyard/mpich/libmpi.so.12
[[ -z $(nm --dynamic --defined-only --format=just-symbols "$mpich" | sort | comm -13 - declared) ]]
# A C++ runtime that is preloaded with it would displace the program's own.
readelf --dynamic "$mpich" | grep NEEDED >needed
grep -E 'lib[at]san' needed || ! grep -E 'libstdc|libgcc' needed
