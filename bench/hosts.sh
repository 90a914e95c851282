#!/usr/bin/env bash
# Usage: hosts.sh MTU LOSS RELAY CLIENT [PORT SERVER]
# Joins two new hosts by a veth pair that loses LOSS percent of RoCEv2 each way; or, unless RELAY is
# empty, by the interfaces that this shell command makes. Runs the shell command SERVER on host 2
# and, once it listens on the TCP port, CLIENT on host 1.
set -euo pipefail
# shellcheck source=../tests/hosts/common.sh
source "$(dirname "$0")/../tests/hosts/common.sh"
isolate "$@"

mtu=$1 loss=$2 relay=$3 client=$4
trap 'jobs -pr | xargs -r kill 2>/dev/null || true' EXIT

has_wire() { ip -n host2 link show wire &>/dev/null; }
is_listening() { [[ $(ss -N host2 -Hltn "sport = $1") ]]; }

# await COMMAND...: until it succeeds, or the latest background job ends.
await() {
	until "$@"; do
		kill -0 $!
		sleep 0.005
	done
}

if [[ $relay ]]; then
	[[ -w /dev/net/tun ]] || skip "/dev/net/tun cannot be opened here"
	add_host 1
	add_host 2
	sh -c "exec $relay" >&2 &
	await has_wire
	for host in 1 2; do
		raise_wire $host "$mtu"
		ip -n host$host link set wire txqueuelen 10000
	done
else
	make_hosts 2 "$mtu"
fi
((loss == 0)) || lose "$loss" 1 2
# It would put messaging on the software device.
unset ADVERB_LINK

if (($# > 4)); then
	ip netns exec host2 sh -c "exec $6" >&2 &
	await is_listening "$5"
fi
ip netns exec host1 sh -c "exec $client"
