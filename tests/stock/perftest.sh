#!/usr/bin/env bash
# Usage: perftest.sh send|write|read
# shellcheck source=common.sh
source "$(dirname "$0")/common.sh"
operation=$1
need "ib_${operation}_lat"

# measure lat|bw SIZE ITERATIONS [OPTION]...
measure() {
	run_pair "ib_${operation}_$1" --CPU-freq -s "$2" -n "$3" "${@:4}"
	expect_line client "^ *$2 +$3 +[0-9]"
}

measure lat 8 50
measure lat 1048576 10
measure bw 8 2000
measure bw 1048576 50 --bidirectional
# perftest has no events for writes.
if [[ $operation != write ]]; then
	measure lat 4096 50 --events
fi
if [[ $operation == send ]]; then
	measure bw 65536 200 --events --use-srq
fi
