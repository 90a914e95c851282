#!/usr/bin/env bash
# `adverb cat`.
source "$(dirname "$0")/harness.sh"

start_receiver() { start_listener receiver "$ADVERB" cat -l 127.0.0.1:0; }
start_sender() { start sender "$ADVERB" cat "$address"; }

# Lines of growing numbers: no piece can be lost, repeated or moved unseen.
make_input() {
	seq 1 $(($1 / 4 + 100)) >input
	truncate --size "$1" input
}

expect_both_succeed() {
	expect_success sender
	expect_success receiver
}

carry_input() {
	start_receiver >output
	start_sender <input
	expect_both_succeed
	cmp input output
}

# The sender's input is whatever the test writes to descriptor 3.
start_conversation() {
	start_receiver >output
	mkfifo keyboard
	exec 3<>keyboard
	start_sender <keyboard
	echo first >&3
	await grep -q first output
}

test_sizes() {
	local size
	for size in 0 1 1023 8193 65537 262143 262144 262145 2097153 20000003; do
		make_input "$size"
		carry_input
	done
}

test_least_credit_on_the_ring() {
	make_input 5000001
	ADVERB_COPY=ring ADVERB_TUNE=depth=1,slots=1,eager=1k carry_input
}

test_small_and_large_reads_stay_in_order() {
	local i
	make_input 100000
	start_receiver > >(cksum >sum)
	start_sender < <(for i in {1..200}; do echo "$i" && cat input; done | tee sent)
	expect_both_succeed
	await test -s sum
	expect_equal "$(<sum)" "$(cksum <sent)"
}

test_slow_input_is_passed_on_at_once() {
	start_conversation
	printf 'no newline' >&3
	await grep -q 'no newline' output
	exec 3>&-
	expect_both_succeed
}

test_receiver_killed_while_input_is_quiet() {
	start_conversation
	kill_hard receiver
	expect_failure sender "lost the receiver"
}

test_sender_killed_while_input_is_quiet() {
	start_conversation
	kill_hard sender
	expect_failure receiver "lost the sender"
}

output_is_full() { ! dd if=/dev/zero of=output bs=4k count=1 oflag=nonblock 2>/dev/null; }

# An endless input, and an output that the test reads only a little of.
start_stuck_stream() {
	mkfifo output
	exec 3<>output
	start_receiver >output
	start_sender </dev/zero
	head -c 10000000 <&3 >/dev/null
	await output_is_full
}

test_receiver_killed_mid_stream() {
	start_stuck_stream
	kill_hard receiver
	expect_failure sender "lost the receiver"
}

test_sender_killed_while_output_is_stuck() {
	start_stuck_stream
	kill_hard sender
	expect_failure receiver "lost the sender"
}

expect_both_fail() {
	expect_failure sender "$1"
	expect_failure receiver "$1"
}

test_reader_of_output_leaves() {
	start_stuck_stream
	exec 3>&-
	expect_both_fail "standard output: Broken pipe"
}

test_full_output() {
	local size
	for size in 1 10000000; do
		make_input "$size"
		start_receiver >/dev/full
		start_sender <input
		expect_both_fail "standard output: No space left"
	done
}

test_output_over_the_file_size_limit() {
	start_conversation
	prlimit --pid "${pid_of[receiver]}" --fsize=1000
	head -c 2000 /dev/zero >&3
	expect_both_fail "standard output: File too large"
}

test_closed_output() {
	start_listener receiver sh -c 'exec "$@" >&-' sh "$ADVERB" cat --listen 127.0.0.1:0
	start_sender <<<something
	expect_both_fail "standard output: Bad file descriptor"
}

test_unreadable_input() {
	start_receiver >output
	start_sender <.
	expect_both_fail "standard input: Is a directory"
}

test_other_callers_are_turned_away() {
	start_conversation
	expect_refusal 1 "busy with another caller" "$ADVERB" cat "$address" <<<intruder
	expect_refusal 1 "it is 'adverb cat'" "$ADVERB" bench latency --connect "$address"
	echo second >&3
	exec 3>&-
	expect_both_succeed
	expect_equal "$(<output)" $'first\nsecond'
}

test_progress_on_a_terminal() {
	start_receiver >output
	mkfifo keyboard
	exec 3<>keyboard
	start terminal script -qefc "'$ADVERB' cat $address <keyboard" /dev/null >screen
	head -c 2000 /dev/zero >&3
	await grep -q 'sent 2 kB in ' screen
	head -c 3000000 /dev/zero >&3
	exec 3>&-
	expect_success terminal
	expect_success receiver
	expect_equal "$(wc -l <screen)" 1
	grep -Eq $'sent 3 MB in [0-9.]+ s, [0-9.]+ .?B/s\r$' screen
}

test_port_in_use_then_nobody_listening() {
	start_receiver >output
	expect_refusal 1 "$address.*in use" "$ADVERB" cat --listen "$address"
	kill_hard receiver
	expect_refusal 1 "$address.*refused" "$ADVERB" cat "$address"
}

test_bad_arguments() {
	local bad
	for bad in 127.0.0.1 127.0.0.1: 127.0.0.1:65536 127.0.0.1:x '[::1:7'; do
		expect_refusal 2 "address|port" "$ADVERB" cat "$bad"
		expect_refusal 2 "address|port" "$ADVERB" cat --listen "$bad"
	done
	expect_refusal 1 "pigeon" env ADVERB_TUNE=pigeon=1 "$ADVERB" cat --listen 127.0.0.1:0
	expect_refusal 1 "ADVERB_COPY: 'unmapped'" env -u ADVERB_LINK -u ADVERB_DEVICE ADVERB_COPY=unmapped \
		"$ADVERB" cat --listen 127.0.0.1:0
	expect_refusal 2 "no scheme" "$ADVERB" cat tcp://127.0.0.1:7471
	expect_refusal 2 "no HOST:PORT" "$ADVERB" cat
	expect_refusal 2 "'--listen' needs a value" "$ADVERB" cat --listen
	expect_refusal 2 "'-l' needs a value" "$ADVERB" cat -l
	expect_refusal 2 "unexpected argument 'extra'" "$ADVERB" cat --listen 127.0.0.1:0 extra
}

run_tests "$@"
