#!/usr/bin/env bash
# 8 ranks on each of four hosts, with default settings: shm within a host, and tcp between them.
# shellcheck source=../../cli/harness.sh
source "$(dirname "$0")/../../cli/harness.sh"
# shellcheck source=../../hosts/common.sh
source "$(dirname "$0")/../../hosts/common.sh"
isolate "$@"
need mpirun
need jq
[[ -x $EXAMPLES/ring ]] || skip "this build has no PMIx"

remote_shell=$(realpath "$(dirname "$0")/../../hosts/remote_shell.sh")

test_32_ranks_mix_shm_and_tcp() {
	local size
	make_hosts 4
	unset ADVERB_LINK ADVERB_FABRIC ADVERB_DEVICE
	for size in 1k 100k; do
		TMPDIR=$PWD ip netns exec host1 mpirun --allow-run-as-root --oversubscribe \
			--bind-to none -n 32 --host "$(printf "$IPV4%d:8\n" 1 2 3 4 | paste -sd,)" \
			--mca plm_rsh_agent "$remote_shell" --timeout "$PATIENCE_SECONDS" \
			"$ADVERB" bench alltoall --size "$size" --iterations 5 --json \
			>output 2>mpirun.err
		cat output
		jq -e '.verified and .connections == {shm: 112, tcp: 384, verbs: 0}' output >/dev/null
	done
}

run_tests "$@"
