#!/usr/bin/env bash
# usage: bundle_test.sh BUILD_DIR DEPENDENCIES STAND_IN_DIR
# Rehearses the GPU bundle from a moved folder, over the stand-in driver with one device.
here=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=tests/support/script.sh
source "$here/../support/script.sh"

"$here/make_bundle.sh" "$1" "$2" made
mv made 'moved bundle'
[[ -z $(find 'moved bundle' -name 'libcuda.so*' -o -name 'libnvidia-ml*') ]]
run=(env -i PATH=/usr/bin:/bin LD_LIBRARY_PATH="$3")
fails_with 'there is no GPU' "${run[@]}" STAND_IN_DEVICES=0 bash -c "'moved bundle/run' >&2"
"${run[@]}" STAND_IN_DEVICES=1 'moved bundle/run'
