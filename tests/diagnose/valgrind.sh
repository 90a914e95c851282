#!/usr/bin/env bash
# Valgrind has nothing to say about a correct program, not even a warning of its own.
# shellcheck source=common.sh
source "$(dirname "$0")/common.sh"
need valgrind

valgrind=(valgrind --quiet --fair-sched=yes --leak-check=full --show-leak-kinds=definite)

expect_silent_end() {
	expect_status "$1" 0
	! grep -E '^(==|--)[0-9]+(==|--)' "$1.err" || fail "valgrind has complained of $1"
}

test_each_way_of_moving_bytes() {
	start program "${valgrind[@]}" "$UNDER_VALGRIND"
	expect_silent_end program
}

test_a_connection_through_librdmacm() {
	need rping
	start server "$ADVERB" run -- "${valgrind[@]}" rping -s -a 127.0.0.1 -C 3 -V -S 20000
	await_cm_listener
	start client "$ADVERB" run -- "${valgrind[@]}" rping -c -a 127.0.0.1 -C 3 -V -S 20000
	expect_silent_end client
	expect_silent_end server
}

run_tests "$@"
