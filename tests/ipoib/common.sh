# shellcheck shell=bash
# Three nodes, each with ib0 in a namespace of its own: node I has 10.9.0.I and fd09::I. With
# WIRE_MTU each has a device of its own too, and they meet over RoCEv2; else they share memory.
# shellcheck source=../hosts/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/../hosts/common.sh"
# shellcheck source=../cli/harness.sh
source "$(dirname "${BASH_SOURCE[0]}")/../cli/harness.sh"

[[ -r /dev/net/tun && -w /dev/net/tun ]] || skip "/dev/net/tun cannot be opened"
isolate "$@"
ip link set lo up

make_network() {
	if [[ -n ${WIRE_MTU:-} ]]; then
		make_hosts 3 "$WIRE_MTU"
	else
		ip -all netns delete
		for node in 1 2 3; do add_host "$node"; done
	fi
}

on() { ip netns exec "host$1" "${@:2}"; }

# by_device I COMMAND...: in the namespace of that node's device.
by_device() {
	if [[ -n ${WIRE_MTU:-} ]]; then on "$@"; else "${@:2}"; fi
}

# start_node I [OPTION]...
start_node() {
	local command=("$ADVERB" ipoib --netns "host$1")
	[[ -z ${WIRE_MTU:-} ]] || command=(ip netns exec "host$1" "$ADVERB" ipoib)
	[[ -n ${ONLY_IPV4:-} ]] || ! has_ipv6 || command+=(--address "fd09::$1/64")
	start "node$1" "${command[@]}" --address "10.9.0.$1/24" "${@:2}"
	await grep -q . "node$1.err"
	grep -q 'ib0 is up' "node$1.err" || fail "node $1 does not start"
}

start_nodes() {
	make_network
	for node in 1 2 3; do start_node "$node" "$@"; done
}

# holds I FILTER: whether jq's filter is true of the node's interface, with its counters merged in.
holds() {
	by_device "$1" "$ADVERB" status --json "${pid_of[node$1]}" |
		jq -c '.processes[0].interfaces[0] | . + .counters | del(.counters)' >"status$1.err"
	jq -e "$2" "status$1.err" >/dev/null
}

# answers I TARGET [OPTION OF PING]...
answers() {
	on "$1" ping -n -q -c 1 -W 1 "${@:3}" "$2" >ping.err 2>&1
}
