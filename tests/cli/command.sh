#!/usr/bin/env bash
# What all subcommands share, and `adverb run`.
source "$(dirname "$0")/harness.sh"

test_help_and_version() {
	local command
	"$ADVERB" --help >help
	for command in bench cat doctor env fault ipoib mpirun run status; do
		grep -q "^  $command " help
		"$ADVERB" "$command" --help >usage
		grep -q "^Usage: adverb $command " usage
		"$ADVERB" help "${command^^}" | cmp - usage
	done
	"$ADVERB" help | cmp - help
	expect_equal "$("$ADVERB" --version)" "adverb $VERSION"
}

test_bad_words() {
	expect_refusal 2 "no command" "$ADVERB"
	expect_refusal 2 "unknown command 'dog'" "$ADVERB" dog
	expect_refusal 2 "unknown command 'dog'" "$ADVERB" help dog
	expect_refusal 2 "unknown command 'two.lines'" "$ADVERB" $'two\nlines'
	expect_refusal 2 "unknown option '--dog'" "$ADVERB" --dog
	expect_refusal 2 "unknown option '--dog'" "$ADVERB" run --dog true
	expect_refusal 2 "unknown option '-x'" "$ADVERB" run -x true
	expect_refusal 2 "no program" "$ADVERB" run --
}

test_unwritable_output() {
	start version "$ADVERB" --version >/dev/full
	expect_failure version "No space left"
}

test_run_becomes_the_program() {
	start program "$ADVERB" run sh -c 'echo $$ "$@"; exit 42' sh --help 'two words' >output
	expect_status program 42
	expect_equal "$(<output)" "${pid_of[program]} --help two words"
}

test_run_preloads_once_and_last() {
	local preload
	preload=$(env -u LD_PRELOAD "$ADVERB" run -- printenv LD_PRELOAD)
	[[ $preload == *libadverb-preload.so ]]
	expect_equal "$(LD_PRELOAD=libm.so.6 "$ADVERB" run "$ADVERB" run printenv LD_PRELOAD)" \
		"libm.so.6:$preload"
	"$ADVERB" run -- grep -q libadverb-preload.so /proc/self/maps
}

test_run_says_why_it_cannot() {
	touch plain-file
	expect_refusal 127 "no-such-program.*No such file" "$ADVERB" run ./no-such-program
	expect_refusal 126 "plain-file.*Permission denied" "$ADVERB" run ./plain-file
	expect_refusal 125 "ADVERB_COPY" env ADVERB_COPY=pigeon "$ADVERB" run true
	expect_refusal 125 "ADVERB_ALLOW_PTRACE" env ADVERB_ALLOW_PTRACE=maybe "$ADVERB" run true
}

test_an_ordinary_user_without_locked_memory_gets_no_warning() {
	local as_user=() limit
	if ((EUID == 0)) && unshare --map-user=1000 true 2>/dev/null; then
		as_user=(unshare --map-user=1000)
	fi
	for limit in 33 32 0; do
		ulimit -l "$limit" 2>/dev/null || continue
		start bench "${as_user[@]}" "$ADVERB" bench latency --iterations 10 >report
		expect_success bench
	done
}

run_tests "$@"
