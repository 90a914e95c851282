#!/usr/bin/env bash
# Stock programs under --check: the correct get no finding, and the others get their true ones.
# shellcheck source=../stock/common.sh
source "$(dirname "$0")/../stock/common.sh"

export ADVERB_SUPPRESS=locked-memory # it depends on the machine
need ibv_rc_pingpong
need ib_write_bw
export ADVERB_CHECK=on

for type in rc uc ud srq; do
	run_pair "ibv_${type}_pingpong" -n 100 -g 0 -s 1024
	run_pair "ibv_${type}_pingpong" -n 100 -g 0 -s 1024 -e
done
for program in ib_write_bw ib_read_lat ib_send_lat; do
	LD_PRELOAD=$(realpath "$1") run_pair "$program" --CPU-freq -n 20
done

# Without -g it gives no GRH.
start_server ibv_rc_pingpong -n 1
status=0
"$ADVERB" run -- ibv_rc_pingpong -n 1 -p "$port" 127.0.0.1 >"$scratch/client" 2>&1 || status=$?
((status == 122)) || fail "the client ended with status $status"
expect_line client 'check: QP .* has no GRH'
