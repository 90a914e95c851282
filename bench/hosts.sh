#!/usr/bin/env bash
# Usage: hosts.sh MTU LOSS CLIENT [PORT SERVER]
# Joins two new hosts by a veth pair that loses LOSS percent of RoCEv2 each way. Runs the shell
# command SERVER on host 2 and, once it listens on the TCP port, CLIENT on host 1.
set -euo pipefail
# shellcheck source=../tests/hosts/common.sh
source "$(dirname "$0")/../tests/hosts/common.sh"
isolate "$@"

mtu=$1 loss=$2 client=$3
make_hosts 2 "$mtu"
((loss == 0)) || lose "$loss" 1 2

if (($# > 3)); then
	ip netns exec host2 sh -c "exec $5" >&2 &
	server=$!
	trap 'kill "$server" 2>/dev/null || true' EXIT
	until [[ $(ss -N host2 -Hltn "sport = $4") ]]; do
		kill -0 "$server"
		sleep 0.005
	done
fi
ip netns exec host1 sh -c "exec $client"
