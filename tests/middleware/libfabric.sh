#!/usr/bin/env bash
# libfabric's verbs provider, with each kind of endpoint.
# shellcheck source=common.sh
source "$(dirname "$0")/common.sh"
need fi_pingpong

# ping_pong PROVIDER ENDPOINT SIZE...: with the data checked.
ping_pong() {
	local size
	for size in "${@:3}"; do
		run_pair 47592 fi_pingpong -p "$1" -e "$2" -S "$size" -I 20 -c
		grep -Eq '^\S+ +20 +=20 ' client.out || fail "not every message was answered"
	done
}

test_msg() { ping_pong verbs msg 8 1048576; }
test_rdm() { ping_pong verbs rdm 8; }
test_rdm_over_connections() { ping_pong 'verbs;ofi_rxm' rdm 1048576; }
test_dgram() { ping_pong verbs dgram 8 $((PATH_MTU - 96)); }
test_rdm_over_datagrams() { ping_pong 'verbs;ofi_rxd' rdm 65536; }

run_tests "$@"
