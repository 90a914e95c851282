#!/usr/bin/env bash
# Usage: fuzz.sh FOLDER [LIBFUZZER_OPTION]...
# Builds the fuzzers in FOLDER and runs each. What makes one fail is left there as crash-*.
set -euo pipefail

build=$1
CC=clang scripts/configure.sh "$build" -Dtests=enabled -Dfuzzers=true -Db_lto=false \
	-Db_lundef=false -Doptimization=1 -Db_sanitize=address,undefined \
	-Dc_args='-fsanitize=fuzzer-no-link -fno-sanitize-recover=all'

for source in tests/fuzz/*.c; do
	fuzzer=tests/fuzz/fuzz_$(basename "$source" .c)
	ninja -C "$build" --quiet "$fuzzer"
	echo "Fuzzing with $source"
	scripts/fixed-layout.sh "$build/$fuzzer" -artifact_prefix="$build/" "${@:2}" \
		>"$build/fuzz.log" 2>&1 || { tail -n 60 "$build/fuzz.log" && exit 1; }
	tail -n 1 "$build/fuzz.log"
done
