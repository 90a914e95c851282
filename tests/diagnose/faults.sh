#!/usr/bin/env bash
# Each kind of fault, as stock programs see it.
source "$(dirname "$0")/common.sh"
need rping

test_packet_faults_do_not_show_on_rc() {
	for spec in loss=10% duplicate=30% reorder=20% corrupt=10% delay=1ms; do
		PINGS=20 serve_rping --seed 1 --fault "$spec"
		PINGS=20 call_rping --seed 2 --fault "$spec" --log trace
		await_pings 19
		[[ $spec == delay* ]] || expect_said client 'fault: packet [0-9]+ of stream'
		kill_hard server 2>/dev/null || true
		await_end client
	done
}

test_a_verb_fails() {
	serve_rping
	call_rping --fault call=ibv_reg_mr,nth=3,errno=ENOMEM
	await_end client
	expect_said client 'ibv_reg_mr.* failed with ENOMEM: an injected fault, at call 3'
	expect_said client '^rdma_buf reg_mr failed'
}

test_a_cm_call_fails() {
	call_rping --fault call=rdma_resolve_addr,errno=ENETUNREACH
	await_end client
	expect_said client '^rdma_resolve_addr: Network is unreachable'
}

test_a_cm_step_ends_badly() {
	serve_rping
	for event in ADDR_ERROR ROUTE_ERROR UNREACHABLE REJECTED; do
		call_rping --fault "cm=$event"
		await_end client
		expect_said client "^cma event RDMA_CM_EVENT_$event, error"
	done
}

test_a_completion_fails() {
	serve_rping
	call_rping --fault completion=RETRY_EXC_ERR,nth=11
	await grep -q '^cq completion failed status 12' client.err
	await_pings 4
	expect_equal "$(grep -c rdma-ping client.out)" 5
}

# watch_events [OPTION OF ADVERB RUN]...
watch_events() {
	start watcher "$ADVERB" run "$@" -- ibv_asyncwatch >watcher.out
	await grep -q 'async event FD' watcher.out
}

test_the_port_flaps() {
	watch_events --fault event=port-down,after=10ms,for=10ms,every=30ms
	await grep -q IBV_EVENT_PORT_ERR watcher.out
	await grep -q IBV_EVENT_PORT_ACTIVE watcher.out
	"$ADVERB" run --log off --fault event=port-down -- ibv_devinfo >info
	grep -q PORT_DOWN info
}

test_the_device_fails() {
	watch_events
	"$ADVERB" fault "${pid_of[watcher]}" event=device-fatal
	await grep -q IBV_EVENT_DEVICE_FATAL watcher.out
}

test_a_running_qp_fails() {
	serve_rping
	call_rping --require-traffic
	await_pings 3
	"$ADVERB" fault "${pid_of[client]}" event=qp-fatal
	expect_said client 'it fails by an injected fault \(IBV_EVENT_QP_FATAL\)'
}

test_unplugging_reaches_the_connection_manager() {
	serve_rping
	"$ADVERB" fault "${pid_of[server]}" event=unplug
	await grep -q 'cma detected device removal' server.err
}

test_devices_are_counted_and_unplugged() {
	names() { "$ADVERB" run --log off --devices 3 "$@" -- ibv_devices | grep -o 'adverb[0-9]' | xargs; }
	expect_equal "$(names)" 'adverb0 adverb1 adverb2'
	expect_equal "$(names --fault event=unplug,device=adverb1)" 'adverb0 adverb2'
}

test_messaging_hides_broken_qps() {
	head -c 20M /dev/urandom >input
	start_listener listener "$ADVERB" cat --listen 127.0.0.1:0 >output
	ADVERB_FAULT=completion=RETRY_EXC_ERR,nth=10,count=3,rate=20% "$ADVERB" cat "$address" <input
	expect_status listener 0
	cmp input output
}

# Prints the first packets of the QP that are lost, with a seed.
losses() {
	PINGS=40 serve_rping
	PINGS=40 call_rping --log trace --seed "$1" --fault loss=20%
	await_pings 39
	kill_hard server 2>/dev/null || true
	await_end client
	grep -m 8 -o 'packet [0-9]* of stream 0 is lost' client.err
}

test_a_seed_gives_the_same_faults_twice() {
	losses 5 >first
	losses 5 >again
	losses 6 >other
	expect_equal "$(wc -l <first)" 8
	cmp first again
	! cmp -s first other || fail "the seed changes nothing"
}

test_a_seed_is_chosen_and_shown() {
	"$ADVERB" run --fault loss=1% -- printenv ADVERB_SEED >seed 2>run.err
	expect_said run "--seed $(<seed)"
}

run_tests "$@"
