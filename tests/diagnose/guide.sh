#!/usr/bin/env bash
# Runs the commands of docs/testing-error-paths.md as written. A line that starts with "#>" there
# is a part of what its block must print.
source "$(dirname "$0")/common.sh"
need rping
need tshark

test_the_guide() {
	local block expected count=0
	awk '/^```sh$/ { file = "block" ++n ".sh"; next } /^```/ { file = "" } file { print >file }' \
		"$SOURCE/docs/testing-error-paths.md"
	for block in block*.sh; do
		PATH=$(dirname "$ADVERB"):$PATH timeout "$PATIENCE_SECONDS" bash "$block" >"$block.err" 2>&1 ||
			fail "$block ended with status $?"
		while read -r expected; do
			grep -Fq -- "$expected" "$block.err" || fail "$block did not print '$expected'"
			count=$((count + 1))
		done < <(sed -n 's/^#> //p' "$block")
	done
	((count >= 5))
}

run_tests "$@"
