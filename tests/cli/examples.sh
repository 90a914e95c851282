#!/usr/bin/env bash
# The hello-world pair in examples/.
source "$(dirname "$0")/harness.sh"

test_hello() {
	start_listener server "$SERVER" 127.0.0.1:0
	expect_equal "$("$CLIENT" "$address")" hello
	expect_equal "$("$CLIENT" "$address")" hello
	expect_equal "$(complaints_of server)" ""
	kill_hard server
	expect_refusal 1 "refused" "$CLIENT" "$address"
}

test_readme_shows_them_as_they_are() {
	local name
	for name in client server; do
		[[ $(<"$SOURCE/README.md") == *"$(<"$SOURCE/examples/$name.c")"* ]]
	done
}

run_tests "$@"
