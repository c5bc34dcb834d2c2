#!/usr/bin/env bash
# JAX's CPU collectives through the MPItrampoline shim. usage: jax_test.sh BIN_DIR PYTHON
here=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=tests/support/script.sh
source "$here/../support/script.sh"
export MPITRAMPOLINE_LIB=$1/../lib/libhalyard_mpitrampoline.so JAX_PLATFORMS=cpu TPU_SKIP_MDS_QUERY=1
export PYTHONPATH=$here/../../examples PYTHONDONTWRITEBYTECODE=1

for ranks in 2 3; do
  halyard-run -n $ranks "$2" "$here/jax_collectives.py" "127.0.0.1:$(unused_port 4)" >out
  has_all_ranks $ranks out
done
halyard-run -n 2 "$2" "$here/../../examples/jax_mean.py" "127.0.0.1:$(unused_port 4)" | grep -Fx 'The mean of 2 ranks is 0.5'
