#!/usr/bin/env bash
# usage: make_bundle.sh BUILD_DIR DEPENDENCIES FOLDER
# Gathers the device tests, the examples and the benchmarks, with all they load but glibc and the driver.
set -euo pipefail
build=$1 dependencies=$2 bundle=$3
here=$(cd "$(dirname "$0")" && pwd)
most_mebibytes=40

if [[ -e $bundle && ! -f $bundle/tests/device/examples_test.sh && -n $(ls -A "$bundle") ]]; then
  echo "$bundle is not empty, and is not an earlier bundle" >&2
  exit 2
fi
rm -rf "${bundle:?}"/{bin,lib,tests}
mkdir -p "$bundle"/{bin,lib/ucx,tests/device,tests/support}

# take FILE TARGET: with the libraries that it needs from the build and its dependencies
take() {
  [[ ! -e $2 ]] || return 0
  strip -o "$2" "$1"
  local library folder
  for library in $(patchelf --print-needed "$1"); do
    for folder in "$build/lib" "$dependencies/lib"; do
      [[ ! -e $folder/$library ]] || take "$folder/$library" "$bundle/lib/$library"
    done
  done
  patchelf --force-rpath --set-rpath "\$ORIGIN/$(realpath --relative-to="$(dirname "$2")" "$bundle/lib")" "$2"
}

for program in device_tests mpi_device_tests halyard-bench halyard-info halyard-run heat kv_handoff ping_pong; do
  take "$build/bin/$program" "$bundle/bin/$program"
done
for module in libucm_cuda libuct_cma libuct_cuda; do
  take "$dependencies/lib/ucx/$module.so.0" "$bundle/lib/ucx/$module.so.0"
done
cp "$here"/{examples,mpi}_test.sh "$bundle/tests/device/"
cp "$here/../support/script.sh" "$bundle/tests/support/"
cp "$here/run_bundle.sh" "$bundle/run"

size=$(du -sm --apparent-size "$bundle" | cut -f 1)
echo "$bundle has $size MiB. Start its script, run, on a machine with a GPU."
((size < most_mebibytes))
