#!/usr/bin/env bash
# Usage: ipoib.sh ADVERB connected|datagram|socat|veth|idle
# Prints iperf3's bytes per second between two namespaces; or for "idle", an interface's CPU ticks
# in three seconds.
set -euo pipefail
# shellcheck source=../tests/hosts/common.sh
source "$(dirname "$0")/../tests/hosts/common.sh"
isolate "$@"

# The most that a UDP datagram carries, for socat.
readonly RELAY_MTU=65507 MTU=65520
adverb=$1 way=$2 server=10.9.0.2 started=()
trap 'kill "${started[@]}" 2>/dev/null || true' EXIT

spawn() {
	"$@" >/dev/null 2>&1 &
	started+=($!)
}

make_hosts 2 "$MTU"
ip link set lo up
for host in 1 2; do
	case $way in
	veth) server=${IPV4}2 ;;
	socat)
		ip -n "host$host" link set wire mtu 65535
		spawn ip netns exec "host$host" socat -b 65536 \
			"UDP-DATAGRAM:$IPV4$((3 - host)):7471,bind=:7471,rcvbuf=4194304,sndbuf=4194304" \
			"TUN:10.9.0.$host/24,tun-name=relay,iff-no-pi,iff-up"
		until ip -n "host$host" link set relay mtu "$RELAY_MTU" 2>/dev/null; do sleep 0.01; done
		;;
	*)
		ADVERB_LINK=shm spawn "$adverb" ipoib --netns "host$host" --address "10.9.0.$host/24" \
			--mode "${way/idle/connected}"
		;;
	esac
done
spawn ip netns exec host2 iperf3 --server --one-off
until ip netns exec host1 ping -q -c 1 -W 0.1 "$server" >/dev/null 2>&1; do sleep 0.01; done

ticks() { awk '{ print $14 + $15 }' "/proc/${started[0]}/stat"; }

if [[ $way == idle ]]; then
	sleep 0.5
	before=$(ticks)
	sleep 3
	echo $(($(ticks) - before))
else
	until [[ $(ss -N host2 -Hltn 'sport = 5201') ]]; do sleep 0.01; done
	ip netns exec host1 iperf3 --client "$server" --time 2 --json |
		jq '.end.sum_received.bits_per_second / 8'
fi
