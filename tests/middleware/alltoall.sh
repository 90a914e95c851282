#!/usr/bin/env bash
# Jobs that meet through PMIx: 4 ranks here, or 8 on each of four hosts.
# shellcheck source=common.sh
source "$(dirname "$0")/common.sh"
need mpirun
[[ -x $EXAMPLES/ring ]] || skip "this build has no PMIx"

ranks=4 hosts=1 placement=()
if between_hosts; then
	ranks=32 hosts=4
	placement=(--host "$(printf "${HOST%.*}.%d:8\n" 1 2 3 4 | paste -sd,)"
		--mca plm_rsh_agent "$(realpath "$(dirname "$0")/../hosts/remote_shell.sh")")
fi

# launch [OPTION OF MPIRUN]... COMMAND...
launch() {
	TMPDIR=$PWD "${on_server[@]}" mpirun --allow-run-as-root --oversubscribe --bind-to none \
		-n "$ranks" "${placement[@]}" --timeout "$PATIENCE_SECONDS" "$@" >output 2>mpirun.err ||
		fail "$(<output)"
	cat output
}

# expect_qps SHARING SIZE FILTER
expect_qps() {
	launch -x "ADVERB_TUNE=sharing=$1,domain=$PWD/domain" "$ADVERB" bench alltoall --size "$2" --json
	jq -e ".ranks == $ranks and .verified and (.queue_pairs_per_process | $3)" output >/dev/null
}

test_rc_takes_two_qps_for_each_peer() {
	expect_qps none 1k ". == 2 * ($ranks - 1)"
}

test_xrc_takes_two_for_each_host() {
	expect_qps xrc 1k ". == 2 * $hosts"
}

test_large_messages_add_one_for_each_peer() {
	expect_qps xrc 100k ". == 2 * $hosts + $ranks - 1"
}

test_the_example() {
	launch "$EXAMPLES/ring"
	expect_equal "$(<output)" "the count has passed $ranks ranks"
}

test_without_a_launcher() {
	expect_refusal 1 "needs a launcher.*mpirun" "$ADVERB" bench alltoall
	expect_refusal 2 "--op does not go with alltoall" "$ADVERB" bench alltoall --op put
}

run_tests "$@"
