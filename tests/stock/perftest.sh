#!/usr/bin/env bash
# Usage: perftest.sh HASTY_CLOCK send|write|read|atomic lat|bw
# shellcheck source=common.sh
source "$(dirname "$0")/common.sh"
hasty_clock=$(realpath "$1")
operation=$2
kind=$3
need "ib_${operation}_$kind"
path=()
! between_hosts || path=(-x "$GID_INDEX")

# measure SIZE ITERATIONS [OPTION]...
# With -a, SIZE is the last one. No more is sent than there are receives, since UC and UD drop.
measure() {
	local size=(-s "$1")
	[[ $operation != atomic && " $* " != *' -a '* ]] || size=()
	if [[ " $* " == *' -c U'[CD]' '* ]] && is_lossy; then return; fi
	LD_PRELOAD=$hasty_clock run_pair "ib_${operation}_$kind" --CPU-freq "${path[@]}" "${size[@]}" \
		-n "$2" "${@:3}"
	expect_line client "^ *$1 +$(($2 * ${qps:-1})) "
}

case $operation in
send) transports=(UC UD XRC) ;;
write) transports=(UC XRC) ;;
*) transports=(XRC) ;;
esac
small=8 medium=$PATH_MTU largest=8388608
[[ $operation != atomic ]] || medium=8 largest=8

measure "$small" 20
if [[ $operation == atomic ]]; then
	measure 8 20 -A CMP_AND_SWAP
else
	measure "$largest" 5 -a
fi
for transport in "${transports[@]}"; do
	measure "$medium" 20 -c "$transport"
done
# perftest has no events for writes.
[[ $operation == write ]] || measure "$medium" 20 -e
if [[ $operation == send ]]; then
	measure "$medium" 200 --use-srq
	measure "$medium" 200 --use-srq -e -c UD
	measure "$medium" 5 -a -c UD
fi
[[ $kind == bw ]] || exit 0

measure "$medium" 2000 -b
qps=8 measure "$medium" 20 -q 8
for transport in "${transports[@]}"; do
	qps=8 measure "$medium" 20 -b -q 8 -c "$transport"
done
[[ $operation != send ]] || qps=8 measure 65536 20 -q 8 --use-srq
