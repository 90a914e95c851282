#!/usr/bin/env bash
# Usage: configure.sh FOLDER [MESON OPTION]...
# Gives a build folder these options, making it first if need be. Quiet unless that fails.
set -euo pipefail

quietly() {
	local output
	output=$("$@" 2>&1) || {
		echo "$output" >&2
		exit 1
	}
}

# Meson looks for optional libraries only once, so it must be told when any come or go.
libraries=$(pkg-config --list-all 2>/dev/null | sort | cksum) || true
record=$1/libraries.cksum

if [[ ! -f $1/build.ninja ]]; then
	quietly meson setup "$@"
elif [[ ! -f $record || $(<"$record") != "$libraries" ]]; then
	quietly meson configure --clearcache "$1"
	quietly meson setup --reconfigure "$@"
elif (($# > 1)); then
	quietly meson configure "$@"
fi
echo "$libraries" >"$record"
