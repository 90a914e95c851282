#!/usr/bin/env bash
# libfabric's verbs provider, with each kind of endpoint.
# shellcheck source=common.sh
source "$(dirname "$0")/common.sh"
need fi_pingpong

readonly ECANCELED=125

# After its results each side sends a farewell. When the other leaves, ofi_rxm destroys the QP
# without another poll, and reports a farewell whose completion it had not yet taken as cancelled.
expect_rxm_end() {
	await has_ended "${pid_of[$1]}"
	if [[ -s $1.err ]]; then
		expect_status "$1" "$ECANCELED"
		expect_one_line "$1" 'cq_readerr: Work Request Flushed Error$'
	else
		expect_status "$1" 0
	fi
}

# ping_pong PROVIDER ENDPOINT SIZE...: with the data checked.
ping_pong() {
	local size side
	for size in "${@:3}"; do
		start_pair 47592 fi_pingpong -p "$1" -e "$2" -S "$size" -I 20 -c
		for side in client server; do
			if [[ $2 == rdm && $1 != *ofi_rxd ]]; then
				expect_rxm_end "$side"
			else
				expect_status "$side" 0
			fi
			grep -Eq '^\S+ +20 +=20 ' "$side.out" || fail "the $side lacks some messages"
		done
	done
}

test_msg() { ping_pong verbs msg 8 1048576; }
test_rdm() { ping_pong verbs rdm 8; }
test_rdm_over_connections() { ping_pong 'verbs;ofi_rxm' rdm 1048576; }
test_dgram() { ping_pong verbs dgram 8 $((PATH_MTU - 96)); }
test_rdm_over_datagrams() { ping_pong 'verbs;ofi_rxd' rdm 65536; }

run_tests "$@"
