#!/usr/bin/env bash
# UCX over its verbs transports alone.
# shellcheck source=common.sh
source "$(dirname "$0")/common.sh"
need ucx_perftest

export UCX_TLS=rc_verbs,ud_verbs

# measure TEST SIZE [OPTION]...
measure() {
	run_pair 13337 ucx_perftest -t "$1" -s "$2" -n 50 -w 5 -f "${@:3}"
	grep -Eq '^(Final:)? +50 ' client.out || fail "$1 did not finish"
	! grep -E 'UCX +(ERROR|FATAL)|unused env' server.out client.out || fail "$1 had errors"
	expect_no_false_alarm server.err client.err
}

test_small_tagged_messages() { measure tag_lat 8; }
test_large_tagged_messages() { measure tag_bw 1048576; }
test_put() { measure ucp_put_bw 65536; }
test_get() { measure ucp_get 65536; }
test_fetch_and_add() { measure ucp_fadd 8; }
test_datagrams_alone() { UCX_TLS=ud_verbs measure tag_bw 65536; }
test_transport_atomics() { measure cswap 8 -x rc_verbs -d adverb0:1; }

run_tests "$@"
