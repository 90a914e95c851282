#!/usr/bin/env bash
# What an operator sees of messaging: `adverb status`, `doctor` and `fault`.
source "$(dirname "$0")/harness.sh"

# start_conversation [PROGRAM OF THE LISTENER]
start_conversation() {
	unset ADVERB_LINK ADVERB_DEVICE
	mkfifo input
	exec 3<>input
	start_listener listener "${1:-$ADVERB}" cat -l 127.0.0.1:0 >output
	start caller "$ADVERB" cat "$address" <input
	echo line >&3
	await test -s output
}

test_status_names_the_transport_and_counts() {
	start_conversation
	"$ADVERB" status --json "${pid_of[listener]}" >json
	jq -e '.processes[0].endpoints[0] | .counters.peers == 1 and .refusals == [] and
		(.connections[0] | .transport == "shm" and .why != null and
		.counters.bytes_received >= 5)' json >/dev/null
	"$ADVERB" status "${pid_of[listener]}" >plain
	grep -q '^      transport shm.*: .' plain
	grep -q '^      .*bytes_received [1-9]' plain
}

shows_failed_caller() { "$ADVERB" status "${pid_of[listener]}" | grep -q 'failed caller, .*: .'; }

test_status_lists_failed_callers() {
	start_conversation
	printf 'GET / HTTP/1.0\r\n%0999d' 0 >"/dev/tcp/${address/://}"
	await shows_failed_caller
}

test_fault_names_the_setting() {
	start_conversation
	expect_refusal 1 "does not use the software device.*ADVERB_DEVICE=adverb0" \
		"$ADVERB" fault "${pid_of[caller]}" loss=1%
	ADVERB_DEVICE=adverb0 start_listener on_device "$ADVERB" cat -l 127.0.0.1:0
	"$ADVERB" fault "${pid_of[on_device]}" loss=1%
}

test_status_of_no_process() {
	local format nobody
	nobody=$(</proc/sys/kernel/pid_max)
	for format in '' --json --prometheus --watch; do
		expect_refusal 1 "there is no process $nobody" "$ADVERB" status $format "$nobody"
	done
	expect_equal "$("$ADVERB" status --json $$ | jq -c .processes)" '[]'
	"$ADVERB" status $$ | grep -q "^Process $$ has no endpoint"
	expect_refusal 2 "does not go with --json" "$ADVERB" status --prometheus --json
}

# Each metric is one group of lines after its type, and no two samples have the same labels.
expect_text_format() {
	local label='[a-z_]+="([^"\\]|\\["\\n])*"'
	expect_equal "$(grep -Ev "^(# (HELP|TYPE) .*|[a-z_0-9]+\{$label(,$label)*\} [0-9.]+)$" "$1" || true)" ""
	awk -F '[ {]' '$2 == "TYPE" { if (seen[name = $3]++ || ($4 == "counter") != (name ~ /_total$/)) exit 1 }
		/^[^#]/ { if ($1 != name) exit 1; sub(/ [^ ]*$/, ""); if (seen[$0]++) exit 1 }' "$1"
}

test_prometheus() {
	ln -s "$ADVERB" 'a"b\n} 1'
	start_conversation './a"b\n} 1'
	"$ADVERB" status --prometheus >all
	expect_text_format all
	"$ADVERB" status --prometheus "${pid_of[listener]}" >metrics
	grep -Fxq "adverb_process_up{pid=\"${pid_of[listener]}\","'process="a\"b\\n} 1"} 1' metrics
	grep -q "^adverb_peer_credits{.*,address=\"$address\",peer=.* [1-9]" metrics
	grep -q '^adverb_peer_info{.*transport="shm".*} 1$' metrics
	grep -q '^adverb_peer_bytes_received_total{.*} [1-9]' metrics
	grep -q '^# TYPE adverb_endpoint_peers gauge$' metrics
	grep -Eq '^adverb_peer_stalled_seconds_total\{.*\} 0\.0{9}$' metrics
	kill -STOP "${pid_of[caller]}"
	await sh -c "'$ADVERB' status --prometheus ${pid_of[caller]} | grep -q '^adverb_process_up.* 0$'"
}

# expect_doctor_error PATTERN VARIABLE=VALUE
expect_doctor_error() {
	start doctor env "$2" "$ADVERB" doctor --json >checks
	expect_status doctor 1
	jq -e --arg pattern "$1" '.checks[] | select(.name == "messaging") |
		.result == "error" and (.finding | test($pattern)) and .cure != null' checks >/dev/null
}

test_doctor_names_the_transport() {
	unset ADVERB_LINK ADVERB_DEVICE
	"$ADVERB" doctor >default
	ADVERB_DEVICE=tcp "$ADVERB" doctor >on_tcp
	grep -q '^ok  *messaging: .* over shm' default
	grep -q '^ok  *messaging: .* over tcp' on_tcp
}

test_doctor_fails_bad_settings() {
	expect_doctor_error pigeon ADVERB_TUNE=pigeon=1
	expect_doctor_error pigeon ADVERB_DEVICE=pigeon
	expect_doctor_error ADVERB_COPY ADVERB_COPY=unmapped
}

run_tests "$@"
