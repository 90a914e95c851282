#!/usr/bin/env bash
# `adverb bench`.
source "$(dirname "$0")/harness.sh"

ENDLESS=(--iterations 1000000000000)

# expect_result FILTER ARGUMENT...: the jq FILTER must hold for the JSON of this run.
expect_result() {
	start bench "$ADVERB" bench "${@:2}" --json >result
	expect_success bench
	jq -e "$1" result >/dev/null || fail "$1 does not hold for $(<result)"
}

# verify_every_operation ITERATIONS SIZE...
verify_every_operation() {
	local test op size
	for test in latency stream; do
		for op in send put get; do
			for size in "${@:2}"; do
				expect_result ".test == \"$test\" and .op == \"$op\" and .size == $size and
					.iterations == $1 and .verified and (.shared_memory | not)" \
					"$test" --op "$op" --size "$size" --iterations "$1" --verify
			done
		done
	done
}

test_every_operation_verified() { verify_every_operation 10 40001; }

long_test_every_operation_verified_at_each_size() { verify_every_operation 70 0 13 9001 300001; }

long_test_every_operation_verified_on_the_other_transports() {
	ADVERB_DEVICE=tcp verify_every_operation 10 40001
	ADVERB_DEVICE=adverb0 verify_every_operation 10 40001
}

long_test_every_operation_in_shared_memory() {
	local test op
	for test in latency stream; do
		for op in send put get; do
			expect_result ".verified and .shared_memory" \
				"$test" --op "$op" --size 70001 --iterations 70 --verify --shared-memory
		done
	done
}

long_test_every_operation_into_one_buffer() {
	local test op
	for test in latency stream; do
		for op in send put get; do
			expect_result ".iterations == 300 and (.verified | not)" \
				"$test" --op "$op" --size 64k --iterations 300
		done
	done
}

test_back_pressure() {
	expect_result .verified stream --size 8 --iterations 20000 --verify
	ADVERB_TUNE=depth=1 expect_result .verified stream --size 40k --iterations 300 --verify
}

test_sleeping_on_the_descriptor() {
	local test size
	for test in latency stream; do
		for size in 8 40001; do
			expect_result ".blocking and .verified" \
				"$test" --size "$size" --iterations 500 --verify --blocking
		done
	done
}

long_test_fresh_data() {
	local test size
	for test in latency stream; do
		for size in 0 200 600001; do
			expect_result ".fresh and .size == $size" "$test" --size "$size" --iterations 140 --fresh
		done
	done
	expect_result '.fresh and (.bytes_per_second / .messages_per_second | round) == 34951' \
		mixed --iterations 100
}

test_batches() {
	local op
	for op in put get; do
		expect_result '.batch == 33 and .size == 4096 and .verified' \
			stream --op "$op" --batch 33 --iterations 40 --verify
		expect_result '(.bytes_per_second / .messages_per_second | round) == 3000' \
			latency --op "$op" --batch 1k --size 3 --iterations 20
	done
}

test_transport_is_named() {
	local pair
	unset ADVERB_LINK
	for pair in :shm tcp:tcp adverb0:verbs; do
		ADVERB_DEVICE=${pair%:*} expect_result ".transport == \"${pair#*:}\" and .why != \"\"" \
			mixed --iterations 30
	done
}

test_deadline_and_duration() {
	expect_result ".deadline and .verified" latency --size 70k --iterations 50 --deadline --verify
	expect_result ".iterations > 0" latency --deadline --duration 1ms
}

long_test_verify_finds_one_missing_byte() {
	local test op
	export ASAN_OPTIONS=verify_asan_link_order=0
	for test in latency stream; do
		for op in send put get; do
			expect_refusal 1 "message 49 is wrong at byte 4999" env LD_PRELOAD="$SHORT_TRANSFER" \
				"$ADVERB" bench "$test" --op "$op" --size 5000 --iterations 100 --verify
		done
	done
}

test_figures_agree() {
	local agree='def near(a; b): (a / b - 1 | fabs) < 0.01;
		near(.bytes_per_second; .messages_per_second * .size) and
		near(.latency_us * .messages_per_second; 1e6) and .seconds > 0'
	expect_result "$agree and .size == 8 and near(.latency_us; .seconds / .iterations / 2 * 1e6)" \
		latency --duration 20ms
	expect_result "$agree and near(.messages_per_second; .iterations / .seconds)" stream --duration 20ms
}

test_plain_report() {
	"$ADVERB" bench latency --iterations 10 >report
	"$ADVERB" bench stream --iterations 10 --size 4k >>report
	grep -Eq '^latency, send of 8 B: [0-9.]+ us' report
	grep -Eq '^stream, send of 4096 B: [0-9]+ messages/s, [0-9.]+ .?B/s' report
}

test_size_units() {
	local size
	for size in 4096 4k 4K 4Ki 4KiB; do
		expect_result ".size == 4096" stream --size "$size" --iterations 1
	done
	expect_result ".size == 1572864" stream --size 1.5M --iterations 1
	expect_result ".iterations == 1000" stream --size 8 --iterations 1k
}

start_listening_end() { start_listener listener "$ADVERB" bench "$@" --listen 127.0.0.1:0; }

test_connecting_end_rules() {
	start_listening_end latency --size 1 --op get --iterations 1
	expect_result '.test == "stream" and .op == "put" and .size == 2048 and .iterations == 99' \
		stream --op put --size 2k --iterations 99 --verify --connect "$address"
	expect_success listener
}

# Only the timed loops spin, so a process that has used this much has reached them.
is_measuring() { (($(awk '{ print $14 + $15 }' "/proc/$1/stat") > $(getconf CLK_TCK) / 4)); }

# start_separate_ends ARGUMENT...
start_separate_ends() {
	start_listening_end
	start connector "$ADVERB" bench "$@" "${ENDLESS[@]}" --connect "$address"
	await is_measuring "${pid_of[connector]}"
}

long_test_separate_end_killed() {
	local run
	for run in "latency --deadline" stream "stream --size 8" "stream --op put"; do
		read -ra arguments <<<"$run"
		start_separate_ends "${arguments[@]}"
		kill_hard listener
		expect_failure connector "lost the listening end"
		start_separate_ends "${arguments[@]}"
		kill_hard connector
		expect_failure listener "lost the connecting end"
	done
}

# Sets $child.
start_both_ends() {
	start bench "$ADVERB" bench latency "${ENDLESS[@]}" "$@"
	await is_measuring "${pid_of[bench]}"
	child=$(pgrep -P "${pid_of[bench]}")
}

test_own_listener_killed() {
	start_both_ends
	kill -KILL "$child"
	expect_failure bench "lost the listening end"
}

long_test_parent_killed() {
	start_both_ends
	kill_hard bench
	await has_ended "$child"
	expect_one_line bench "lost the connecting end"
}

cpus_of() { sed -n 's/^Cpus_allowed_list:\s*//p' "/proc/$1/status"; }

long_test_cpus() {
	local allowed first last
	allowed=$(cpus_of $$)
	first=${allowed%%[,-]*} last=${allowed##*[,-]}
	start_both_ends --cpus "$last,$first"
	expect_equal "$(cpus_of "${pid_of[bench]}") $(cpus_of "$child")" "$last $first"
	kill_hard bench
	await has_ended "$child"
	expect_refusal 1 "CPU 1023" "$ADVERB" bench latency --cpus "$first,1023"
	expect_refusal 1 "CPU 1023" "$ADVERB" bench latency --cpus "1023,$first"
}

long_test_port_in_use_then_nobody_listening() {
	start_listening_end
	expect_refusal 1 "$address.*in use" "$ADVERB" bench --listen "$address"
	kill_hard listener
	expect_refusal 1 "$address.*refused" "$ADVERB" bench stream --connect "$address"
}

test_bad_arguments() {
	local bad
	for bad in '' -1 1.5 4x 99999999999999999999; do
		expect_refusal 2 "--size.*'$bad'" "$ADVERB" bench stream --size "$bad"
		expect_refusal 2 "--iterations.*'$bad'" "$ADVERB" bench stream --iterations "$bad"
	done
	for bad in '' 0 '0,' ,1 0,1,2 0,-1 a,b 0,99999; do
		expect_refusal 2 "--cpus.*'$bad'" "$ADVERB" bench stream --cpus "$bad"
	done
	expect_refusal 2 "--iterations.*'0'" "$ADVERB" bench stream --iterations 0
	expect_refusal 2 "--op.*'post'" "$ADVERB" bench stream --op post
	expect_refusal 2 "--duration.*'5'" "$ADVERB" bench stream --duration 5
	expect_refusal 2 "--size does not go with mixed" "$ADVERB" bench mixed --size 8
	expect_refusal 2 "only with --op send" "$ADVERB" bench stream --fresh --op put
	expect_refusal 2 "--verify does not go" "$ADVERB" bench mixed --verify
	expect_refusal 2 "--deadline goes only" "$ADVERB" bench stream --deadline
	expect_refusal 2 "--batch goes only" "$ADVERB" bench stream --batch 2
	expect_refusal 2 "--batch takes at most" "$ADVERB" bench stream --op get --batch 4Gi
	expect_refusal 2 "no test" "$ADVERB" bench
	expect_refusal 2 "unknown test 'speed'" "$ADVERB" bench speed
	expect_refusal 2 "unexpected argument 'stream'" "$ADVERB" bench latency stream
	expect_refusal 2 "unknown option '--fast'" "$ADVERB" bench latency --fast
	expect_refusal 2 "'--json' takes no value" "$ADVERB" bench latency --json=yes
	expect_refusal 2 "together" "$ADVERB" bench latency --listen 127.0.0.1:0 --connect 127.0.0.1:0
	expect_refusal 2 "address|port" "$ADVERB" bench latency --connect 127.0.0.1
	expect_refusal 1 "do not fit in memory" "$ADVERB" bench stream --size 4000T
	expect_refusal 1 "pigeon" env ADVERB_TUNE=pigeon=1 "$ADVERB" bench latency
}

run_tests "$@"
