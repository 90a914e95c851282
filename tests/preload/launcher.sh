#!/usr/bin/env bash
# The options of `adverb run`, its warnings, and `adverb env`.
# shellcheck disable=SC2016 # the programs under test expand these
# shellcheck source=../cli/harness.sh
source "$(dirname "$0")/../cli/harness.sh"

watched=("$ADVERB" run --require-traffic --)

state_is() { [[ $(ps -o state= -p "$2") == "$1" ]]; }

# start_watched SCRIPT: waits until the program, whose pid goes in the file `pid`, has run it.
start_watched() {
	rm -f pid
	start program env --default-signal "${watched[@]}" bash -c \
		"$1"'; echo $$ >pid; while :; do sleep 0.01; done'
	await test -s pid
}

# send_between LISTENER_OPTIONS CALLER_OPTIONS
send_between() {
	start_listener listener "$ADVERB" run "$1" -- "$ADVERB" cat --listen 127.0.0.1:0 >received
	echo hello >sent
	start caller "$ADVERB" run "$2" -- "$ADVERB" cat "$address" <sent
}

test_the_flag_beats_the_variable() {
	expect_equal "$(ADVERB_FABRIC=old "$ADVERB" run printenv ADVERB_FABRIC)" old
	expect_equal "$(ADVERB_FABRIC=old "$ADVERB" run --fabric new printenv ADVERB_FABRIC)" new
	expect_equal "$(ADVERB_LOG='' "$ADVERB" run printenv ADVERB_LOG)" error
	expect_equal "$("$ADVERB" run --link shm --udp-port 4800 printenv ADVERB_LINK ADVERB_UDP_PORT)" \
		$'shm\n4800'
}

test_fabrics_keep_runs_apart() {
	send_between "--fabric=$$-a" "--fabric=$$-b"
	expect_status caller 1
	[[ ! -s received ]]
}

test_bad_settings_are_refused() {
	expect_refusal 2 "--fabric: the name is empty" "$ADVERB" run --fabric '' true
	expect_refusal 2 "needs a value" "$ADVERB" env --fabric
	expect_refusal 2 "extra" "$ADVERB" env extra
	expect_refusal 2 "--link: 'tcp' is not one of auto, shm, udp" "$ADVERB" run --link tcp true
	expect_refusal 2 "--udp-port: '65536' .* 1 to 65535" "$ADVERB" env --udp-port 65536
	expect_refusal 2 "--log: 'all' is not one of off, error, trace" "$ADVERB" run --log all true
	expect_refusal 125 "ADVERB_LOG: 'all'" env ADVERB_LOG=all "$ADVERB" run true
	expect_refusal 125 "longer than" "$ADVERB" run --fabric "$(printf %0500d 0)" true
	expect_refusal 125 "ADVERB_COPY" env ADVERB_COPY=pigeon "$ADVERB" env
	expect_refusal 125 "ADVERB_REQUIRE_TRAFFIC" env ADVERB_REQUIRE_TRAFFIC=maybe "$ADVERB" run true
}

test_a_run_without_traffic_fails() {
	expect_refusal 123 "no data went through adverb0" "${watched[@]}" true
	expect_refusal 123 "no data" "${watched[@]}" sh -c 'ibv_devinfo >/dev/null'
	expect_refusal 123 "no data" env ADVERB_REQUIRE_TRAFFIC=on "$ADVERB" run true
	ADVERB_REQUIRE_TRAFFIC=off "$ADVERB" run true
}

test_traffic_counts_at_both_ends() {
	send_between --require-traffic --require-traffic
	expect_success caller
	expect_success listener
	cmp sent received
}

test_traffic_counts_for_every_enclosing_run() {
	start_listener listener "$ADVERB" cat --listen 127.0.0.1:0 >/dev/null
	"${watched[@]}" sh -c '"$@"; true' sh "${watched[@]}" "$ADVERB" cat "$address" <<<hello
}

test_traffic_counts_in_a_namespace_that_the_program_made() {
	unshare -rn true 2>/dev/null || {
		echo "skipped: no network namespace can be made here"
		return
	}
	"${watched[@]}" unshare -rn bash -ec 'ip link set lo up; echo "$ADVERB_WITNESS" >token
		"$ADVERB" cat --listen 127.0.0.1:0 2>&1 >/dev/null |
			{ read -r line; "$ADVERB" cat "${line##* }" <<<hello; }'
	[[ ! -e /tmp/.adverb-witness-$(<token) ]]
}

test_traffic_of_other_runs_does_not_count() {
	start idle "${watched[@]}" sh -c 'touch started; until [ -e finished ]; do sleep 0.01; done'
	await test -e started
	test_traffic_counts_at_both_ends
	touch finished
	expect_status idle 123
}

test_inner_runs_do_not_inherit_the_requirement() {
	expect_refusal 123 "'sh' succeeded" env ADVERB_REQUIRE_TRAFFIC=on "$ADVERB" run \
		sh -c '"$ADVERB" run true'
}

test_a_failure_is_passed_on() {
	start program "${watched[@]}" sh -c 'exit 42'
	expect_status program 42
	start program env --ignore-signal=CHLD "${watched[@]}" sh -c 'exit 43'
	expect_status program 43
	[[ ! -s program.err ]]
	expect_refusal 127 "no-such-program" "${watched[@]}" ./no-such-program
}

test_a_fatal_signal_is_passed_back() {
	# xargs tells a signal from an exit status, which a shell cannot.
	expect_refusal 125 "signal 10" xargs "${watched[@]}" sh -c 'kill -USR1 $$'
}

test_signals_reach_the_program() {
	local signal
	for signal in HUP INT TERM USR2 WINCH; do
		start_watched "trap 'exit 9' $signal"
		kill -"$signal" "${pid_of[program]}"
		expect_status program 9
	done
}

test_the_program_starts_with_the_same_signal_state() {
	local look=(grep -E '^Sig(Blk|Ign)' /proc/self/status /no/such/file)
	local odd=(env --ignore-signal=CHLD --block-signal=USR1)
	expect_equal "$("${odd[@]}" "${watched[@]}" "${look[@]}" -s || true)" \
		"$("${odd[@]}" "${look[@]}" -s || true)"
}

test_both_stop_and_continue() {
	set -m # the kernel stops nobody in an orphaned group
	start_watched true
	set +m
	kill -TSTP "${pid_of[program]}"
	await state_is T "$(<pid)"
	await state_is T "${pid_of[program]}"
	kill -CONT "${pid_of[program]}"
	kill -TERM "${pid_of[program]}"
	await has_ended "$(<pid)"
}

test_killing_the_launcher_kills_the_program() {
	start_watched true
	local token
	token=$(grep -z ^ADVERB_WITNESS= "/proc/$(<pid)/environ" | tr -d '\0')
	kill_hard program
	rm -f "/tmp/.adverb-witness-${token#*=}"
	await has_ended "$(<pid)"
}

test_a_static_program_gets_a_warning() {
	expect_refusal 7 "$(basename "$STATIC") is statically linked" "$ADVERB" run "$STATIC"
	cp "$STATIC" on-path
	expect_refusal 7 "on-path is statically linked" env PATH="/nowhere:$PWD" "$ADVERB" run on-path
	echo "#! ./on-path -x" >script
	chmod +x script
	expect_refusal 7 "on-path is statically linked" "$ADVERB" run ./script
}

test_only_a_change_of_user_gets_a_warning() {
	local program=own
	cp "$(type -P true)" own
	chmod u+s own
	start own "$ADVERB" run ./own
	expect_success own
	if chown 1 own 2>/dev/null; then
		chmod u+s own
	else
		program=$(find /usr/bin/{passwd,su,mount} -perm -u+s ! -user "$UID" -print -quit 2>/dev/null)
	fi
	[[ -n $program ]] || skip "there is no setuid program of another user"
	grep -q 'NoNewPrivs:.0' /proc/self/status || skip "this process may gain no privileges"
	! findmnt -no OPTIONS -T "$program" | grep -q nosuid || skip "$program is on a nosuid mount"
	"$ADVERB" run "$(realpath "$program")" --help >/dev/null 2>other.err
	expect_one_line other "is setuid"
}

test_env_prints_what_run_sets() {
	local awkward=$'it\'s a "$(name)" *\\\n!' settings
	local show=(printenv LD_PRELOAD ASAN_OPTIONS ADVERB_FABRIC ADVERB_COPY)
	export ADVERB_COPY=ring ASAN_OPTIONS=detect_leaks=0 LD_PRELOAD=libm.so.6
	settings=$("$ADVERB" env --fabric "$awkward")
	expect_equal "$(env -i sh -c "env $settings ${show[*]}")" \
		"$("$ADVERB" run --fabric "$awkward" "${show[@]}")"
	expect_equal "$(env -i sh -c "export $settings; $(printf %q "$PROBE")")" $'adverb0\nadverb0'
}

test_cures_yield_to_the_users_settings() {
	local progress=OMPI_MCA_btl_ofi_progress_mode
	unset "$progress" UCX_FENCE_MODE
	expect_equal "$("$ADVERB" run printenv $progress)" auto
	expect_equal "$(env $progress=unspec "$ADVERB" run printenv $progress)" unspec
	[[ " $("$ADVERB" env) " == *" $progress=auto "* ]]
	expect_equal "$("$ADVERB" run "$GETENV" UCX_FENCE_MODE UCX_FENCE_MODES UCX_FENCE)" weak
	expect_equal "$(UCX_FENCE_MODE=strong "$ADVERB" run "$GETENV" UCX_FENCE_MODE)" strong
}

test_env_leaves_plain_values_bare() {
	[[ $(ADVERB_REQUIRE_TRAFFIC=on "$ADVERB" env --fabric job-7.a) == *"ADVERB_FABRIC=job-7.a"* ]]
	[[ $(ADVERB_REQUIRE_TRAFFIC=on "$ADVERB" env) != *REQUIRE* ]]
}

run_tests "$@"
