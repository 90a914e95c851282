#!/usr/bin/env bash
# `adverb status` and `adverb doctor`.
# shellcheck disable=SC2119
source "$(dirname "$0")/common.sh"
need rping

# shows NAME FILTER: whether jq's filter holds for that process.
shows() {
	"$ADVERB" status --json "${pid_of[$1]}" >status.err
	jq -e ".processes[0] | $2" status.err >/dev/null 2>&1
}

test_a_busy_qp() {
	serve_rping
	call_rping
	await_pings 3
	await shows client ".name == \"rping\" and (.contexts[].qps[] | .type == \"RC\" and
		.state == \"RTS\" and .link == \"$ADVERB_LINK\" and .copy_reason != null and
		.sends_per_second > 0 and .send_queue_size > 0)"
	"$ADVERB" status >all.err
	expect_said all "^process ${pid_of[server]} \(rping\): running"
	expect_said all "QP 0x[0-9a-f]+ RC RTS, to QP 0x[0-9a-f]+ .*, link $ADVERB_LINK"
}

long_test_a_stopped_process_is_named() {
	serve_rping
	call_rping
	await_pings 3
	kill -STOP "${pid_of[server]}"
	await shows server '.state == "stopped"'
	expect_refusal 1 "is stopped" "$ADVERB" fault "${pid_of[server]}" loss=1%
	[[ $ADVERB_LINK == shm ]] || return 0
	"$ADVERB" status "${pid_of[client]}" >stuck.err
	expect_said stuck "in process ${pid_of[server]} \(stopped\)"
}

test_why_a_qp_waits() {
	start stuck "$ADVERB" run -- "$MISTAKES" waiting_for_ever
	await shows stuck '[.contexts[].qps[]] | any(.rnr_received > 0 and
		(.waiting // "" | test("send of 8 bytes finds no receive posted on QP")))'
}

test_messaging_connections() {
	mkfifo input
	exec 3<>input
	start_listener listener "$ADVERB" cat --listen 127.0.0.1:0 >output
	start caller "$ADVERB" cat "$address" <input
	echo line >&3
	await test -s output
	await shows listener '.endpoints[0].connections[0] | .packets_received > 0 and .credits > 0
		and .waiting == "receives wait for the peer to send" and (.details | length > 0)'
}

long_test_watch_goes_on() {
	serve_rping
	start watch "$ADVERB" status --watch --json "${pid_of[server]}" >lines
	await awk 'END { exit NR < 2 }' lines
	head -n 2 lines | jq -es 'all(.processes[0].name == "rping")' >/dev/null
}

# verdict NAME [WRAPPER]...: the result of that check, and whether it has a cure.
verdict() {
	{ "${@:2}" "$ADVERB" doctor --json || true; } |
		jq -r --arg name "$1" '.checks[] | select(.name == $name) | "\(.result) \(.cure != null)"'
}

test_doctor_finds_and_cures() {
	"$ADVERB" doctor >doctor.err
	expect_said doctor '^ok +device: '
	expect_equal "$(verdict 'copy path process_vm' "$WITHOUT_PROCESS_VM")" 'warning true'
	expect_equal "$(verdict 'descriptor limit' prlimit --nofile=128)" 'warning true'
	expect_equal "$(verdict 'copy path mapped' prlimit --fsize=65536)" 'error true'
	expect_equal "$(verdict device env ADVERB_COPY=pigeon)" 'error true'
}

run_tests "$@"
