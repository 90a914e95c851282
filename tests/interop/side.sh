# shellcheck shell=bash
# Runs one program at a time, on the host or in the guest. A process is costly to start in the
# guest, so these use few.

readonly PROGRAM_PATIENCE_SECONDS=60
program_pid=

# launch_for SECONDS COMMAND...
launch_for() {
	timeout --kill-after 5 "$@" >output 2>&1 &
	program_pid=$!
}

launch() { launch_for "$PROGRAM_PATIENCE_SECONDS" "$@"; }

# launch_unprivileged SECONDS COMMAND...: as nobody, who may lock 8 MiB. It keeps the right to read
# any file, since the build may be in a private folder.
launch_unprivileged() {
	chmod a+rw /dev/infiniband/*
	launch_for "$1" prlimit --memlock=$((8 << 20)) setpriv --reuid 65534 --regid 65534 \
		--clear-groups --inh-caps +dac_read_search --ambient-caps +dac_read_search "${@:2}"
}

# Waits for the program, prints its output, and returns its status.
conclude() {
	local status=0
	wait "$program_pid" || status=$?
	program_pid=
	echo "$(<output)"
	return "$status"
}

abandon() {
	[[ -z $program_pid ]] || kill "$program_pid" 2>/dev/null || true
}

# listens_tcp PORT
listens_tcp() {
	local listener
	printf -v listener ':%04X 0+:0000 0A ' "$1"
	[[ $(</proc/net/tcp)$(</proc/net/tcp6) =~ $listener ]]
}

# listens_cm PORT
listens_cm() {
	if [[ -n ${ADVERB_FABRIC:-} ]]; then
		[[ $(</proc/net/unix) == *"@adverb/$ADVERB_FABRIC/cm/in/"* ]]
	else
		[[ $(rdma resource show cm_id) == *"state LISTEN "*":$1 "* ]]
	fi
}

# await_listener tcp|cm PORT
await_listener() {
	until "listens_$1" "$2" 2>/dev/null; do
		kill -0 "$program_pid" 2>/dev/null || return
		sleep 0.05
	done
}

# The index of rxe0's RoCEv2 GID that begins with these four digits and ends like host 2's.
rxe_gid_index() {
	local port=/sys/class/infiniband/rxe0/ports/1 index
	for index in {0..7}; do
		[[ $(<"$port/gids/$index") != "$1":*2 ]] || break
	done
	echo "$index"
}
