#!/usr/bin/env bash
# Usage: abi.sh check|record BUILD
# Compares the libraries in BUILD, and the headers' constants, with the released ones in
# packaging/abi/; or makes those the released ones. Additions pass.
set -euo pipefail

build=$2 released=packaging/abi
public=(--suppressions "$released/private.suppr")

# Macros, and enumerators that no signature names, leave no trace in a library.
constants() {
	{
		printf '#include <%s>\n' stdio.h adverb.h adverb/cm.h adverb/device.h
		echo 'int main(void) {'
		grep -rhoP '^#define \KADV_\w+(?= )|^(\t|enum .*?)\KADV_\w+(?=,| =)|, \KADV_\w+(?= =)' include |
			sort -u | sed 's/.*/printf("& %lld\\n", (long long)(&));/'
		echo '}'
	} | cc -Iinclude -x c -o "$build/constants" -
	"$build/constants"
}

if [[ $1 == record ]]; then
	for library in libadverb libadverb-device; do
		abidw "${public[@]}" --headers-dir include --drop-private-types --no-corpus-path \
			--no-comp-dir-path --no-show-locs --no-elf-needed --drop-undefined-syms \
			--type-id-style hash \
			--out-file "$released/$library.abi" "$(realpath "$build/$library.so")"
	done
	constants >"$released/constants.txt"
	exit
fi

# No header filter here: the record has no source locations, so every type would count as private.
matches() {
	abidiff "${public[@]}" --no-added-syms --no-architecture "$1" "$(realpath "$build/$2.so")"
}

status=0
for library in libadverb libadverb-device; do
	matches "$released/$library.abi" "$library" || status=1
done
sed "s/name='adv_event' size-in-bits='/&1/" "$released/libadverb.abi" >"$build/altered.abi"
if matches "$build/altered.abi" libadverb >/dev/null; then
	echo "abidiff does not notice a struct that changes its size." >&2
	status=1
fi
if grep -Fvxf <(constants) "$released/constants.txt"; then
	echo "These constants have changed, or gone." >&2
	status=1
fi
exit "$status"
