#!/usr/bin/env bash
# Usage: test.sh BUILD [MESON_TEST_OPTION]...
# Builds, runs the tests, and sums them up in one line.
set -euo pipefail

log=$1/meson-logs/testlog.json
status=0

export UBSAN_OPTIONS=halt_on_error=1:print_stacktrace=1
export TSAN_OPTIONS=halt_on_error=1:atexit_sleep_ms=0

ninja -C "$1"
rm -f "$log"
meson test -C "$1" --no-rebuild --print-errorlogs "${@:2}" || status=1
jq --raw-output --slurp '
	def count(results): map(select(.result | IN(results))) | length;
	count("OK", "EXPECTEDFAIL") as $passed | count("SKIP") as $skipped
	| "\($passed) passed, \(length - $passed - $skipped) failed, \($skipped) skipped"' "$log"
exit "$status"
