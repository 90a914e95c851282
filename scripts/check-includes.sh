#!/usr/bin/env bash
# Usage: check-includes.sh [FOLDER]
# Checks that the includes of the messaging library, in src/msg or in FOLDER, point down its layers.
set -euo pipefail

cd "${1:-src/msg}"

seam='transport/(transport|upcalls)\.h'
fronts='transport/(shm/shm|tcp/tcp|verbs/verbs)\.h'
ground='(base|wire)/.*'
verbs='^(infiniband/|rdma/|adverb/|util/(flush|infiniband)\.h)'

# may_include FILE HEADER: both are in the library.
may_include() {
	local allowed=
	case $1 in
	api/*) allowed="(api|connect|core)/.*|$seam|$fronts|$ground" ;;
	connect/*) allowed="(connect|core)/.*|$seam|$fronts|$ground" ;;
	core/*) allowed="core/.*|$seam|$ground" ;;
	transport/shm/shm.h | transport/tcp/tcp.h | transport/verbs/verbs.h) allowed="$seam|$ground" ;;
	transport/*/*) allowed="${1%/*}/.*|transport/[^/]*|$ground" ;;
	transport/*) allowed="transport/[^/]*|$ground" ;;
	base/*) allowed="$ground" ;;
	wire/*) allowed='wire/.*' ;;
	esac
	[[ $2 =~ ^msg/($allowed)$ ]]
}

status=0
complain() {
	echo "$file:$line: includes $header, but $1" >&2
	status=1
}

while IFS=: read -r file line text; do
	header=${text#*[\"<]} header=${header%%[\">]*}
	if [[ $header == *../* ]]; then
		complain "a header is named by its path from src/"
	elif [[ $header =~ $verbs ]]; then
		[[ $file == transport/verbs/* && $file != */verbs.h ]] ||
			complain "only the inside of transport/verbs/ may use verbs"
	elif [[ $header == msg/* ]]; then
		may_include "$file" "$header" || complain "its layer may not: see docs/architecture.md"
	elif [[ $text == *'"'* && ! $header =~ ^(util/.*|diagnose/status\.h|adverb\.h)$ ]]; then
		complain "messaging takes only util/ and diagnose/status.h from the rest of src/"
	fi
done < <(grep -rnE --include='*.[ch]' '^\s*#\s*include' -- *)
exit "$status"
