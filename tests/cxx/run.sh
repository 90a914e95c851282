#!/usr/bin/env bash
# The headers as C++, and the installed CMake package.
# shellcheck source=../cli/harness.sh
source "$(dirname "$0")/../cli/harness.sh"
here=$(realpath "$(dirname "$0")")

test_headers_are_clean() {
	local compiler standard
	for compiler in g++ clang++; do
		for standard in 17 20; do
			"$compiler" -std=c++$standard -fsyntax-only -Wall -Wextra -Wpedantic -Wshadow \
				-Wconversion -Wold-style-cast -Wundef -Werror -I"$here/../../include" "$here"/*.cpp
		done
	done
}

configure() { cmake -S "$here" -B user -G Ninja -DCMAKE_PREFIX_PATH="$PWD/moved tree" "$@"; }

test_find_package_in_a_moved_tree() {
	local wanted
	meson install -C "$BUILD" --no-rebuild --quiet --destdir "$PWD/stage"
	mv "stage$PREFIX" "moved tree"
	configure -DWANTED="${VERSION%.*}" >cmake.err 2>&1
	cmake --build user >cmake.err 2>&1
	expect_equal "$(env -u LD_LIBRARY_PATH user/messaging)" "$VERSION has room for 8 peers"
	expect_equal "$(env -u LD_LIBRARY_PATH user/device)" adverb0

	for wanted in "$VERSION;EXACT" "0.0.1...$VERSION"; do
		configure -DWANTED="$wanted" >cmake.err 2>&1
	done
	for wanted in 99 "$VERSION.1" "0.0.1...<$VERSION"; do
		if configure -DWANTED="$wanted" >cmake.err 2>&1; then fail "it passed for $wanted"; fi
		grep -q "version: $VERSION" cmake.err
	done
}

run_tests "$@"
