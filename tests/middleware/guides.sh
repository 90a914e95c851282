#!/usr/bin/env bash
# Runs the commands and examples of the README and the guides, as they are written. A block that
# needs another machine, or changes this one, is marked "console" there, and is left out.
# shellcheck source=common.sh
source "$(dirname "$0")/common.sh"
need mpirun
need rping

# blocks LANGUAGE PAGE: writes each to a file of its own, named block*.
blocks() {
	awk -v fence="\`\`\`$1" '$0 == fence { file = "block" ++n; next } /^```/ { file = "" }
		file { print >file }' "$SOURCE/$2"
}

# run_commands PAGE COUNT: in a stand-in for the checkout. CI itself runs the make targets.
run_commands() {
	local block
	unset ADVERB_LINK # as for a reader: with it, messaging would take the software device
	blocks sh "$1"
	expect_equal "$(find . -name 'block*' | wc -l)" "$2"
	ln -s "$(dirname "$ADVERB")" build
	ln -s "$SOURCE/README.md" "$SOURCE/examples" .
	mkdir -p bin src
	ln -s "$ADVERB" "$MPI_CHECK" bin
	# shellcheck disable=SC2317 # the blocks call it
	make() { env -u MAKEFLAGS "$(type -P make)" -C "$SOURCE" --dry-run "$@" >/dev/null; }
	export -f make
	export PATH=$PWD/bin:$PATH TMPDIR=$PWD OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
	for block in block*; do
		sed -i 's/\bPROGRAM\b/mpi_check collectives one-sided/' "$block"
		# shellcheck disable=SC2016
		echo 'for job in $(jobs -p); do wait "$job"; done' >>"$block"
		timeout "$PATIENCE_SECONDS" bash -e "$block" >"$block.err" 2>&1 ||
			fail "$block of $1 ended with status $?"
	done
}

test_readme() {
	run_commands README.md 2
	cmp README.md copy
}

long_test_running_programs() {
	run_commands docs/running-programs.md 3
	expect_equal "$(cat ./*.err | grep -c ': correct on 4 ranks')" 4
}

test_the_command() {
	run_commands docs/command.md 4
	grep -q 'stream, put of 65536 B' ./*.err
}

test_limits() {
	run_commands docs/limits.md 1
}

test_contributing() {
	run_commands docs/contributing.md 1
}

test_the_server_loop_of_messaging() {
	blocks c docs/messaging.md
	cc -Werror -I"$SOURCE/include" -o server -x c - -L"$(dirname "$ADVERB")" -ladverb \
		-Wl,-rpath,"$(dirname "$ADVERB")" <<-'END'
			#include <adverb.h>
			#include <err.h>
			#include <stdlib.h>
			#define handle(peer, data, length) adv_send(ep, peer, 2, data, length, NULL, NULL)
			enum { REQUEST = 1, LIMIT = 1 << 20 };
			int main(void)
			{
				struct adv_ep *ep;
				struct adv_event ev;

				adv_open("127.0.0.1:7471", NULL, &ep);
				warnx("listening on 127.0.0.1:7471");
			#include "block1"
			}
		END
	start_listener server ./server
	expect_equal "$("$EXAMPLES/client" "$address")" hello
}

run_tests "$@"
