# shellcheck shell=bash
# Sourced by the tests that put the instruments on stock programs.
# shellcheck source=../cli/harness.sh
source "$(dirname "${BASH_SOURCE[0]}")/../cli/harness.sh"

# expect_said NAME PATTERN: on its standard error.
expect_said() {
	grep -Eq -- "$2" "$1.err" || fail "$1 did not say '$2'"
}

await_cm_listener() {
	await grep -aq "@adverb/$ADVERB_FABRIC/cm/in/" /proc/net/unix
}

# serve_rping [OPTION OF ADVERB RUN]...: for $PINGS pings, or for ever.
serve_rping() {
	start server "$ADVERB" run "$@" -- rping -s -a 127.0.0.1 -V ${PINGS:+-C "$PINGS"} >server.out
	await_cm_listener
}

# call_rping [OPTION OF ADVERB RUN]...
call_rping() {
	start client "$ADVERB" run "$@" -- stdbuf -oL rping -c -a 127.0.0.1 -v -V \
		${PINGS:+-C "$PINGS"} >client.out
}

await_pings() {
	await grep -q "rdma-ping-$1:" client.out
}

await_end() {
	await has_ended "${pid_of[$1]}"
}
