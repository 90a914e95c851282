#!/usr/bin/env bash
# Usage: configure.sh FOLDER [MESON OPTION]...
# Gives a build folder these options, making it first if need be. Quiet unless that fails.
set -euo pipefail

verb=setup
[[ ! -f $1/build.ninja ]] || verb=configure
if ! output=$(meson "$verb" "$@" 2>&1); then
	echo "$output" >&2
	exit 1
fi
