#!/usr/bin/env bash
# Usage: on_udp.sh [--lose PERCENT|refusals] COMMAND...
# Runs a test of one host over the RoCEv2 link, on a host of its own. With --lose, that share of
# its packets is dropped, or every other NAK for a remote access error, starting with the first.
set -euo pipefail
# shellcheck source=common.sh
source "$(dirname "$0")/common.sh"
isolate "$@"

make_hosts 2 9000
export ADVERB_LINK=udp
[[ $1 == --lose ]] || exec ip netns exec host1 "$@"

# What a host sends to its own address arrives on loopback.
export FILTERED_INTERFACE=lo
if [[ $2 == refusals ]]; then
	readonly opcode=@th,64,8 syndrome=@th,160,8
	filter 1 "$opcode 0x11 $syndrome 0x62 numgen inc mod 2 == 0 counter drop"
else
	lose "$2" 1
fi
ip netns exec host1 "${@:3}"
lost=$(packets_counted 1)
echo "$lost datagrams were dropped, and $(datagrams_received 1) received"
((lost > 0))
