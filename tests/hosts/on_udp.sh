#!/usr/bin/env bash
# Usage: on_udp.sh [--lose PERCENT] COMMAND...
# Runs a test of one host over the RoCEv2 link, on a host of its own. With --lose, that share of
# its packets is dropped.
set -euo pipefail
# shellcheck source=common.sh
source "$(dirname "$0")/common.sh"
isolate "$@"

make_hosts 2 9000
export ADVERB_LINK=udp
[[ $1 == --lose ]] || exec ip netns exec host1 "$@"

# What a host sends to its own address arrives on loopback.
FILTERED_INTERFACE=lo lose "$2" 1
ip netns exec host1 "${@:3}"
lost=$(packets_counted 1)
echo "$lost datagrams were dropped, and $(datagrams_received 1) received"
((lost > 0))
