#!/usr/bin/env bash
# usage: make_bundle.sh BUILD_DIR DEPENDENCIES FOLDER [OPEN_MPI]
# Gathers the device tests, the examples and the benchmarks, with all they load but glibc and the driver.
# With an install of Open MPI, it packs that and ucx_perftest too.
set -euo pipefail
build=$1 dependencies=$2 bundle=$3 open_mpi=${4:-}
here=$(cd "$(dirname "$0")" && pwd)
most_mebibytes=60

if [[ -e $bundle && ! -f $bundle/tests/device/examples_test.sh && -n $(ls -A "$bundle") ]]; then
  echo "$bundle is not empty, and is not an earlier bundle" >&2
  exit 2
fi
rm -rf "${bundle:?}"/{bin,lib,tests,peers,peers.tar.gz}
mkdir -p "$bundle"/{bin,lib/ucx,tests/device,tests/support}

# take FILE TARGET: with the libraries that it needs from $sources, which go to $libraries
take() {
  [[ ! -e $2 ]] || return 0
  strip -o "$2" "$1"
  local library folder
  for library in $(patchelf --print-needed "$1"); do
    for folder in "${sources[@]}"; do
      [[ ! -e $folder/$library ]] || take "$folder/$library" "$libraries/$library"
    done
  done
  patchelf --force-rpath --set-rpath "\$ORIGIN/$(realpath --relative-to="$(dirname "$2")" "$libraries")" "$2"
}

sources=("$build/lib" "$dependencies/lib") libraries=$bundle/lib
for program in contender device_tests mpi_device_tests halyard-bench halyard-info halyard-run heat kv_handoff ping_pong; do
  take "$build/bin/$program" "$bundle/bin/$program"
done
for module in libucm_cuda libuct_cma libuct_cuda; do
  take "$dependencies/lib/ucx/$module.so.0" "$bundle/lib/ucx/$module.so.0"
done
if [[ -n $open_mpi ]]; then
  peers=$bundle/peers
  mkdir -p "$peers"/{bin,lib/openmpi,lib/ucx,share}
  sources=("$open_mpi/lib" "$dependencies/lib") libraries=$peers/lib
  "${CXX:-c++}" -std=c++20 -O3 "-I$open_mpi/include" "$here/../../bench/yardstick/contender.cpp" -o "$peers/built" \
    "-L$open_mpi/lib" -lmpi -ldl -Wl,--allow-shlib-undefined
  take "$peers/built" "$peers/bin/contender"
  rm "$peers/built"
  for file in bin/{mpirun,prterun,ucx_perftest} lib/openmpi/mca_{accelerator_cuda,btl_smcuda,rcache_gpusm,rcache_rgpusm}.so \
    lib/ucx/{libucm_cuda,libuct_cma,libuct_cuda,libucx_perftest_cuda}.so.0; do
    take "$open_mpi/$file" "$peers/$file"
  done
  cp -r "$open_mpi"/share/{openmpi,pmix,prte} "$peers/share/"
  tar -czf "$bundle/peers.tar.gz" -C "$bundle" peers
  rm -r "$peers"
fi
cp "$here"/{examples_test,mpi_test,beside_open_mpi,perftest}.sh "$bundle/tests/device/"
cp "$here/../support/script.sh" "$bundle/tests/support/"
cp "$here/run_bundle.sh" "$bundle/run"

size=$(du -sm --apparent-size "$bundle" | cut -f 1)
echo "$bundle has $size MiB. Start its script, run, on a machine with a GPU."
((size < most_mebibytes))
