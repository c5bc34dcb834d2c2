#!/bin/sh
# usage: on_host.sh ADDRESS COMMAND...
# Runs a command line on one of the hosts of network.py, as ssh would. Open MPI tells hosts apart
# by their names, so each gets its own.
host=host$((${1##*.} - 1))
shift
exec ip netns exec "$host" unshare --uts sh -c "hostname $host; $*"
