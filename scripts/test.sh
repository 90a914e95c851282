#!/usr/bin/env bash
# Usage: test.sh BUILD
# Runs every test in BUILD, then the suite "sanitize" under the sanitizers, and sums them up.
set -euo pipefail

build=$1
logs=()
status=0

export UBSAN_OPTIONS=halt_on_error=1:print_stacktrace=1
export TSAN_OPTIONS=halt_on_error=1:atexit_sleep_ms=0

# Older sanitizer runtimes cannot place their shadow memory under newer kernels' randomisation.
fixed_layout=(setarch "$(uname -m)" --addr-no-randomize)
"${fixed_layout[@]}" true 2>/dev/null || fixed_layout=()

# run_tests FOLDER COMMAND...
run_tests() {
	local folder=$1 log=$1/meson-logs/testlog.json
	shift
	ninja -C "$folder"
	rm -f "$log"
	"$@" -C "$folder" --no-rebuild --print-errorlogs || status=1
	logs+=("$log")
}

# run_sanitized FOLDER SANITIZERS
run_sanitized() {
	scripts/configure.sh "$1" -Dtests=enabled -Db_lto=false -Doptimization=1 -Db_sanitize="$2"
	run_tests "$1" "${fixed_layout[@]}" meson test --suite sanitize
}

run_tests "$build" meson test
run_sanitized "$build-asan" address,undefined
run_sanitized "$build-tsan" thread

jq --raw-output --slurp '
	def count(results): map(select(.result | IN(results))) | length;
	count("OK", "EXPECTEDFAIL") as $passed | count("SKIP") as $skipped
	| "\($passed) passed, \(length - $passed - $skipped) failed, \($skipped) skipped"' "${logs[@]}"
exit "$status"
