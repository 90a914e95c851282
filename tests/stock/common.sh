# shellcheck shell=bash
# Sourced by the tests of stock programs. They get ADVERB, the program, in their environment.
set -euo pipefail
# shellcheck source=../support/skip.sh
source "$(dirname "${BASH_SOURCE[0]}")/../support/skip.sh"
# shellcheck source=../hosts/sides.sh
source "$(dirname "${BASH_SOURCE[0]}")/../hosts/sides.sh"

scratch=$(mktemp -d)
server=
export ADVERB_FABRIC=stock-$$-$RANDOM ADVERB_LINK=${ADVERB_LINK:-shm}

clean_up() {
	local file
	[[ -z $server ]] || kill "$server" 2>/dev/null || true
	rm -rf "$scratch"
	# The XRC programs leave these, and another user's next run could not open them.
	for file in /tmp/xrc_domain{,_server,_client}; do
		[[ ! -O $file ]] || rm -f "$file"
	done
}
trap clean_up EXIT

fail() {
	echo "failed: $*" >&2
	tail -n 40 "$scratch"/* >&2 || true
	exit 1
}

# expect_line FILE PATTERN
expect_line() {
	grep -Eq -- "$2" "$scratch/$1" || fail "the output of $1 has no line like '$2'"
}

# Connecting to find out would use up the one connection that these servers accept.
# The server is the launcher's child.
server_listens() {
	local inode program
	program=$(pgrep --parent "$server") || return 1
	while read -r inode; do
		[[ -z $(find "/proc/$program/fd" -lname "socket:\[$inode\]" 2>/dev/null) ]] || return 0
	done < <(cat "/proc/$program/net/"tcp{,6} 2>/dev/null |
		awk -v port="$(printf ':%04X$' "$port")" '$4 == "0A" && $2 ~ port { print $10 }')
	return 1
}

# The servers cannot report a port of the kernel's choice, so this tries some and sets `port`.
start_server() {
	local deadline=$((SECONDS + 30))
	for _ in 1 2 3 4 5; do
		port=$((20000 + RANDOM % 10000))
		"${on_server[@]}" "$ADVERB" run --require-traffic -- "$@" -p "$port" \
			>"$scratch/server" 2>&1 &
		server=$!
		while kill -0 "$server" 2>/dev/null; do
			! server_listens || return 0
			((SECONDS < deadline)) || fail "the server of '$*' does not listen"
			sleep 0.01
		done
	done
	server=
	fail "the server of '$*' does not start"
}

# Runs a command as server and as client, and leaves their output in files of those names.
run_pair() {
	echo "$*"
	start_server "$@"
	timeout 60 "${on_client[@]}" "$ADVERB" run --require-traffic -- "$@" -p "$port" \
		"${HOSTS_SERVER_IPV4:-127.0.0.1}" >"$scratch/client" 2>&1 ||
		fail "the client of '$*' ended with status $?"
	timeout 60 tail --pid="$server" --sleep-interval=0.01 -f /dev/null ||
		fail "the server of '$*' does not end"
	local ended=$server
	server=
	wait "$ended" || fail "the server of '$*' ended with status $?"
}
