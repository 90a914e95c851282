#!/usr/bin/env bash
# `--pcap`, as tshark reads it.
source "$(dirname "$0")/common.sh"
need rping
need tshark

dissect() {
	tshark -n -r run.pcap "$@" 2>tshark.err
}

# expect_in_order FILE PATTERN...
expect_in_order() {
	local rest pattern
	rest=$(<"$1")
	for pattern in "${@:2}"; do
		[[ $rest == *"$pattern"* ]] || fail "no '$pattern' in its place in: $(<"$1")"
		rest=${rest#*"$pattern"}
	done
}

expect_whole_conversation() {
	expect_status client 0
	await_end server
	dissect >summary
	expect_in_order summary ConnectRequest ConnectReply ReadyToUse 'RC Send Only' \
		'RDMA Read Request' 'RDMA Read Response Only' 'RDMA Write Only' DisconnectRequest
	dissect -Y 'infiniband.bth.opcode == 10' -T fields -e infiniband.bth.psn >writes
	# A wire repeats a packet whose answer is late.
	[[ ${ADVERB_LINK:-} != udp ]] || sort -u -o writes writes
	expect_equal "$(wc -l <writes)" 3
	expect_equal "$(dissect -Y '_ws.malformed or (ip and not infiniband)')" ''
	grep -aq 'rdma-ping-2:' run.pcap
}

test_both_ends_share_one_file() {
	PINGS=3 serve_rping --pcap run.pcap
	PINGS=3 call_rping --pcap run.pcap
	expect_whole_conversation
}

long_test_one_end_captures_both_ways() {
	PINGS=3 serve_rping
	PINGS=3 call_rping --pcap run.pcap
	expect_whole_conversation
}

# Over UDP the two share QP1, so the client reads its own request and relays it.
long_test_a_request_that_another_process_read_is_captured() {
	PINGS=3 serve_rping --pcap run.pcap --log trace
	await grep -q rdma_listen server.err
	pkill -STOP --parent "${pid_of[server]}"
	PINGS=3 call_rping
	# State 02 is a connection that waits in the stopped server's backlog.
	await grep -aEq " 0005 02 .* @adverb/$ADVERB_FABRIC/cm/" /proc/net/unix
	pkill -CONT --parent "${pid_of[server]}"
	expect_whole_conversation
}

long_test_a_capture_cut_short_is_readable() {
	serve_rping --pcap run.pcap
	call_rping --pcap run.pcap
	await_pings 50
	pkill -KILL --parent "${pid_of[server]},${pid_of[client]}"
	await_end server
	await_end client
	dissect >summary
	(($(grep -c 'RDMA Write Only' summary) >= 50))
}

test_a_capture_that_breaks_fails_the_run() {
	PINGS=100 serve_rping
	start client "$ADVERB" run --pcap run.pcap -- bash -c 'rm run.pcap && mkdir run.pcap &&
		rping -c -a 127.0.0.1 -C 100; true'
	expect_status client 125
	expect_said client 'cannot write the capture file'
}

test_a_capture_stops_at_the_file_size_limit() {
	start server "$ADVERB" run -- rping -s -a 127.0.0.1 -C 200 -S 65000
	await_cm_listener
	start client prlimit --fsize=$((16 << 20)) "$ADVERB" run --pcap run.pcap -- \
		rping -c -a 127.0.0.1 -C 200 -S 65000
	expect_status client 125
	expect_said client 'cannot write the capture file.*File too large'
}

run_tests "$@"
