#!/usr/bin/env bash
# `adverb cat` with gigabytes.
source "$(dirname "$0")/harness.sh"

PATIENCE_SECONDS=600
MEMORY_LIMIT_KIB=65536

peak_kib() { awk '/^VmHWM:/ { print $2 }' "/proc/$1/status"; }

test_tar_of_usr_lib() {
	local end sent_bytes
	mkfifo input copy
	start summer cksum copy >sent.sum
	start_listener receiver "$ADVERB" cat --listen 127.0.0.1:0 > >(cksum >received.sum)
	start sender sh -c 'exec "$@" <input' sh "$ADVERB" cat "$address"
	exec 3>input
	# Unreadable and changing files do not matter: the sum is of what tar gave.
	{ tar -C /usr -cf - lib 2>/dev/null || true; } | head -c 5G | tee copy >&3

	for end in sender receiver; do
		(($(peak_kib "${pid_of[$end]}") < MEMORY_LIMIT_KIB)) || fail "the $end grew too large"
	done
	exec 3>&-
	expect_success sender
	expect_success receiver
	expect_success summer
	await test -s received.sum
	expect_equal "$(<received.sum) copy" "$(<sent.sum)"
	read -r _ sent_bytes _ <sent.sum
	((sent_bytes > 10000000))
}

run_tests "$@"
