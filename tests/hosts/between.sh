#!/usr/bin/env bash
# Usage: between.sh [--hosts COUNT] [--mtu PATH_MTU] [--ipv6] [--lose PERCENT] COMMAND...
# Runs a test that uses sides.sh with its server on host 1 and its client on host 2.
set -euo pipefail
# shellcheck source=common.sh
source "$(dirname "$0")/common.sh"
isolate "$@"

readonly HEADERS=100 IPV6_LEAST_MTU=1280
count=2 version=ipv4
export HOSTS_SERVER=${IPV4}1 HOSTS_CLIENT=${IPV4}2 HOSTS_PATH_MTU=1024 HOSTS_LOSS=0
# Several programs meet over TCP, and only with IPv4.
export HOSTS_SERVER_IPV4=$HOSTS_SERVER
while [[ $1 == --* ]]; do
	case $1 in
	--hosts) count=$2 && shift ;;
	--mtu) HOSTS_PATH_MTU=$2 && shift ;;
	--lose) HOSTS_LOSS=$2 && shift ;;
	--ipv6) version=ipv6 ;;
	*) echo "there is no option $1" >&2 && exit 2 ;;
	esac
	shift
done

mtu=$((HOSTS_PATH_MTU + HEADERS))
if [[ $version == ipv6 ]]; then
	has_ipv6 || skip "this kernel has no IPv6"
	export HOSTS_SERVER=${IPV6}1 HOSTS_CLIENT=${IPV6}2 HOSTS_GID_INDEX=1
	((mtu >= IPV6_LEAST_MTU)) || mtu=$IPV6_LEAST_MTU
fi
make_hosts "$count" "$mtu"
mapfile -t hosts < <(seq "$count")
for host in "${hosts[@]}"; do
	if ((HOSTS_LOSS > 0)); then
		lose "$HOSTS_LOSS" "$host"
	else
		filter "$host" "meta nfproto $version counter"
	fi
done

"$@"

# Neither a way around the wire, nor a rule that drops nothing, may pass.
total=0
for host in "${hosts[@]}"; do total=$((total + $(packets_counted "$host"))); done
if ((HOSTS_LOSS > 0)); then fate=dropped; else fate="carried over $version"; fi
echo "$total RoCEv2 datagrams were $fate"
((total > 0))
