#!/bin/sh
# Usage: remote_shell.sh IPV4_ADDRESS COMMAND...
# What ssh is to real hosts. Each has a name of its own, by which MPI tells them apart.
host=host${1##*.}
shift
exec ip netns exec "$host" unshare --uts sh -c "hostname $host && { $*; }"
