#!/usr/bin/env bash
# A function of libibverbs that the preload leaves out would crash on the device's objects.
# Usage: symbols.sh PRELOAD LIBIBVERBS
# shellcheck source=common.sh
source "$(dirname "$0")/common.sh"
need nm

exported() {
	nm --dynamic --defined-only "$1" | awk '$2 ~ /^[TW]$/ && $3 !~ /PRIVATE/ { print $3 }'
}

# These never look at an object.
harmless='_str$|rate|_kern$|sysfs|fork_range$|^ibv_register_driver$'

exported "$1" | sort -u >"$scratch/ours"
exported "$2" | sed 's/@.*//' | grep -Ev "$harmless" | sort -u >"$scratch/theirs"
expect_line theirs '^ibv_open_device$'
missing=$(comm -13 "$scratch/ours" "$scratch/theirs")
[[ -z $missing ]] || fail "the preload lacks: $missing"
exported "$(ldd "$1" | awk '$1 ~ /^libc\.so/ { print $3 }')" | sed 's/@.*//' | sort -u >"$scratch/libc"
! comm -23 "$scratch/ours" "$scratch/libc" | grep -Ev '^_?ibv_[a-z0-9_]+$' ||
	fail "the preload exports other or versioned names"
! readelf --dynamic "$1" | grep libibverbs || fail "the preload is linked against libibverbs"
