#!/usr/bin/env bash
# usage: supported.sh COMPILER
# Prints the manual's list of supported functions, from the table in the source.
# shellcheck disable=SC2016 # The backticks are Markdown.
set -euo pipefail
table=$(dirname "$0")/../../include/halyard/mpi/halyard_mpi_functions.h

echo '| Part | Functions, without `MPI_` |'
echo '|---|---|'
sed -n 's/^  HALYARD_MPI_\([A-Z_]*\)(F, C).*/\1/p' "$table" | while read -r part; do
  title=${part,,}
  title=${title^}
  names=$("$1" -E -P -x c++ -include "$table" '-DF(result, name, types)=@name' '-DC(name, types)=+' - \
    <<<"HALYARD_MPI_$part(F, C)" | xargs | sed -E 's/@(\w+)/, `\1`/g; s/ ?\+/†/g; s/ ,/,/g; s/^, //')
  echo "| ${title/_/ } | $names |"
done
