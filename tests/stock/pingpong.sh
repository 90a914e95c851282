#!/usr/bin/env bash
# Usage: pingpong.sh rc|uc|ud|srq|xsrq
# shellcheck source=common.sh
source "$(dirname "$0")/common.sh"
program=ibv_$1_pingpong
need "$program"

# Without a GID these programs stay on this host.
path=()
if between_hosts; then
	path=(-g "$GID_INDEX")
	[[ $1 == ud ]] || path+=(-m "$PATH_MTU")
fi

pingpong() {
	run_pair "$program" -n 200 "$@" "${path[@]}"
	expect_line server '^200 iters in'
	expect_line client '^200 iters in'
	# With -c it reports wrong bytes, but still exits with 0.
	! grep -q 'invalid data' "$scratch/server" || fail "the data arrived damaged"
}

case $1 in
rc)
	pingpong
	pingpong -g 0 -s 1
	pingpong -e
	pingpong -c -s 1048576
	pingpong -g 0 -e -c -s 65536
	pingpong -c --new_send
	pingpong --ts
	expect_line client '^Average receive completion clock cycles = [0-9]'
	;;
uc | srq)
	pingpong
	pingpong -g 0 -e -c -s 262144
	;;
ud)
	pingpong -g 0 -s 1
	pingpong -g 0 -e -c -s "$PATH_MTU"
	;;
xsrq)
	for options in '' '-g 0 -e -s 262144'; do
		# shellcheck disable=SC2086
		run_pair "$program" -n 200 $options "${path[@]}"
		expect_line server '^success'
		expect_line client '^success'
	done
	;;
*) fail "no such program" ;;
esac
