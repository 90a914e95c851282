#!/usr/bin/env bash
# shellcheck source=common.sh
source "$(dirname "$0")/common.sh"
need ibv_rc_pingpong

pingpong() {
	run_pair ibv_rc_pingpong -n 200 "$@"
	expect_line server '^200 iters in'
	expect_line client '^200 iters in'
	# With -c it reports wrong bytes, but still exits with 0.
	! grep -q 'invalid data' "$scratch/server" || fail "the data arrived damaged"
}

pingpong
pingpong -g 0 -s 1
pingpong -e
pingpong -c -s 1048576
pingpong -g 0 -e -c -s 65536
