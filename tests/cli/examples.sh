#!/usr/bin/env bash
# The programs in examples/.
source "$(dirname "$0")/harness.sh"

test_hello() {
	start_listener server "$EXAMPLES/server" 127.0.0.1:0
	expect_equal "$("$EXAMPLES/client" "$address")" hello
	expect_equal "$("$EXAMPLES/client" "$address")" hello
	expect_equal "$(complaints_of server)" ""
	kill_hard server
	expect_refusal 1 "refused" "$EXAMPLES/client" "$address"
}

test_the_threads_of_one_server_take_clients_in_turn() {
	start_listener server "$EXAMPLES/threaded_server" 127.0.0.1:0 3 >turns
	for _ in 1 2 3 4 5 6; do
		expect_equal "$("$EXAMPLES/client" "$address")" hello
	done
	expect_equal "$(sort turns)" "$(printf 'thread %d has a client\n' 0 0 1 1 2 2)"
	expect_refusal 1 "in use" "$EXAMPLES/threaded_server" "$address"
	expect_refusal 2 "number of threads" "$EXAMPLES/threaded_server" 127.0.0.1:0 none
}

test_blocks_are_scattered_and_gathered_for_clients_that_come_and_go() {
	local client=$EXAMPLES/block_client
	start_listener server "$EXAMPLES/block_server" 127.0.0.1:0
	head -c $((64 * 4096)) /dev/urandom >data
	mapfile -t scattered < <(seq 6300 -100 0)
	"$client" "$address" write "${scattered[@]}" <data
	for reader in 1 2 3 4; do
		start "reader$reader" "$client" "$address" read "${scattered[@]}" >"copy$reader"
	done
	kill_hard reader4 2>/dev/null || true
	for reader in 1 2 3; do
		expect_success "reader$reader"
		cmp data "copy$reader"
	done
	"$client" "$address" read 0 | cmp - <(tail -c 4096 data)
	expect_refusal 1 "the server says: Invalid" "$client" "$address" read 16384
	kill "${pid_of[server]}"
	await has_ended "${pid_of[server]}"
}

test_readme_shows_the_pair_as_it_is() {
	local name
	for name in client server; do
		[[ $(<"$SOURCE/README.md") == *"$(<"$SOURCE/examples/$name.c")"* ]]
	done
}

run_tests "$@"
