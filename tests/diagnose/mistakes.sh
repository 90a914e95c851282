#!/usr/bin/env bash
# Each wrong program of mistakes.c gets its sentence. In a pattern, # stands for a hex number.
source "$(dirname "$0")/../cli/harness.sh"

declare -A explanations=(
	[attribute_missing]='ibv_modify_qp\(.*\) failed with EINVAL: INIT to RTR needs IBV_QP_MIN_RNR_TIMER'
	[state_skipped]='a QP cannot go from RESET to RTS'
	[send_too_early]='a send cannot be posted before the QP is in RTS; it is in INIT'
	[receive_too_early]='a receive cannot be posted to a QP in RESET'
	[never_signalled]='ENOMEM: the send queue is full at 64: poll a signalled completion'
	[too_many_receives]='ENOMEM: the receive queue is full at 64'
	[too_much_inline]='2000 bytes are inline, and the QP takes 128'
	[remote_write_without_local]='remote write or atomic access needs IBV_ACCESS_LOCAL_WRITE'
	[pd_freed_first]='EBUSY: the PD still has 2 objects in it'
	[cq_freed_first]='EBUSY: the CQ still serves 2 work queues'
	[port_zero]='the device has only port 1, not 0'
	[address_without_grh]='an address handle on an Ethernet port needs a GRH'
	[write_past_the_end]='RDMA write of 4000 bytes at # ends 96 bytes past region # \(4000 bytes\)'
	[rkey_deregistered]='RDMA write of 8 bytes at # uses key #, which is wrong or has been deregistered'
	[region_without_remote_write]='needs IBV_ACCESS_REMOTE_WRITE on region #'
	[qp_without_remote_read]='RDMA read .* needs IBV_ACCESS_REMOTE_READ in the qp_access_flags of QP #'
	[lkey_forgotten]='has a local buffer \(SGE 0, 8 bytes at #\) that uses key 0, which is wrong'
	[lkey_of_another_pd]='uses region #, which is in another PD than the QP \(IBV_WC_LOC_PROT_ERR, wr_id 1\)'
	[atomic_misaligned]='of 8 bytes at # is not aligned to 8 bytes'
	[receive_too_short]='send of 100 bytes does not fit the receive of 10 bytes on QP #'
	[no_receive]='send of 8 bytes finds no receive posted on QP # .*, and rnr_retry is 0'
	[peer_not_ready]='finds QP # in state INIT in process [0-9]+ \(IBV_WC_RETRY_EXC_ERR'
	[psn_mismatch]='has an sq_psn other than the rq_psn, 0x1234, of QP #'
	[posted_after_failure]='a send posted in state ERR is flushed .*: earlier, RDMA write of 8 bytes'
	[cq_never_polled]='CQ # of [0-9]+ entries .*overrun.* \(IBV_EVENT_CQ_ERR\)'
	[datagram_wrong_qkey]="datagram of 8 bytes from QP # is dropped: its Q_Key is 0x11, and the QP's is 0x1234abcd"
	[datagram_no_receive]='datagram of 8 bytes is dropped: no receive is posted'
	[datagram_grh_forgotten]='datagram of 100 bytes, with the 40 of the GRH before it, is dropped: it does not fit the receive of 100 bytes'
)

declare -A findings=(
	[buffer_reused_early]='the buffer of the send with wr_id 1 \(100 bytes at #\) changed before its completion'
	[fence_forgotten]='takes its bytes from an unfinished RDMA read, and needs IBV_SEND_FENCE'
	[memory_mapped_anew]='100 bytes at #, which were unmapped and mapped anew after region # was registered'
	[memory_unmapped]='100 bytes at #, which were unmapped after region # was registered'
	[cq_too_small]='CQ # has [0-9]+ entries, too few for the 64 that the queues of QP # hold'
	[event_unacknowledged]='at exit, CQ # has 1 event\(s\) never acknowledged with ibv_ack_cq_events'
	[objects_leaked]='at exit, objects of adverb0 are leaked: 1 QP, 1 CQ, .*1 PD'
	[connected_without_grh]='its address has no GRH \(is_global\), which a RoCE adapter refuses'
	[gids_differ]="it and QP # do not name each other's source GIDs"
	[memory_over_the_limit]='brings the registered memory to [0-9]+ bytes, and an adapter stops at the 0 of'
	[mtus_differ]='its path MTU is 1024 and that of QP # is 256'
	[read_depths_differ]='its max_rd_atomic, 4, is above the max_dest_rd_atomic of QP #, 1'
	[ip_versions_differ]='its GIDs, .* and .*, are of different IP versions'
	[datagram_qkey_privileged]='Q_Key 0x80000001 has its top bit set'
	[atomic_buffer_too_long]='has a buffer of 16 bytes, and an adapter takes exactly 8'
	[operation_not_requested]='the RDMA write is posted, which its send_ops_flags did not ask for'
	[field_not_requested]="a completion's .* is read, which its wc_flags did not ask for"
)

# A wire carries no reasons, and tells nothing of the peer's settings.
if [[ ${ADVERB_LINK:-} == udp ]]; then
	explanations[peer_not_ready]='RDMA write .* gets no answer.*\(IBV_WC_RETRY_EXC_ERR'
	explanations[psn_mismatch]=${explanations[peer_not_ready]}
	# A user namespace may have no user but root.
	unset 'findings[memory_over_the_limit]' 'findings[datagram_qkey_privileged]'
	unset 'findings[gids_differ]' 'findings[mtus_differ]' 'findings[read_depths_differ]'
	unset 'findings[ip_versions_differ]' # which this link refuses
fi

# expect_sentence NAME STATUS PATTERN [OPTION]...
expect_sentence() {
	start "$1" "$ADVERB" run "${@:4}" -- "$MISTAKES" "$1"
	expect_status "$1" "$2"
	grep -Eq "^adverb\[[0-9]+\]: .*${3//#/0x[0-9a-f]+}" "$1.err" || fail "$1 did not get '$3'"
	rm "$1.err"
}

test_each_mistake_is_explained() {
	for name in "${!explanations[@]}"; do
		expect_sentence "$name" 0 "${explanations[$name]}"
	done
}

test_check_finds_what_passes_by_luck() {
	for name in "${!findings[@]}"; do
		expect_sentence "$name" 122 "check: .*${findings[$name]}" --check
	done
}

test_every_program_has_its_sentence() {
	[[ $ADVERB_LINK != udp ]] || skip "some of the programs are left out on this link"
	expect_equal "$(printf '%s\n' none waiting_for_ever "${!explanations[@]}" "${!findings[@]}" | sort)" \
		"$("$MISTAKES" | sort)"
}

long_test_every_kind_of_finding_is_tried() {
	[[ $ADVERB_LINK != udp ]] || skip "some of the programs are left out on this link"
	local name
	for name in "${!findings[@]}"; do
		"$ADVERB" run --check -- "$MISTAKES" "$name" 2>>found.err || true
	done
	expect_equal "$(sed -n 's/.*: check: .* \[\([-a-z]*\)\].*/\1/p' found.err | sort -u)" \
		"$(sed -n 's/.*X([A-Z_]*, "\(.*\)").*/\1/p' "$SOURCE/src/diagnose/suppression.h" | sort)"
}

test_a_correct_program_gets_no_line() {
	start correct "$ADVERB" run --check -- "$MISTAKES" none
	expect_success correct
}

test_findings_fail_a_program_with_no_launcher() {
	ADVERB_CHECK=on start alone "$MISTAKES" objects_leaked
	expect_status alone 122
	expect_one_line alone 'are leaked'
}

test_findings_in_a_child_fail_the_run() {
	# shellcheck disable=SC2016
	start parent "$ADVERB" run --check -- sh -c '"$0" objects_leaked; true' "$MISTAKES"
	expect_status parent 122
}

long_test_each_finding_names_the_kind_that_suppresses_it() {
	local name kinds
	for name in "${!findings[@]}"; do
		start found "$ADVERB" run --check -- "$MISTAKES" "$name"
		expect_status found 122
		kinds=$(sed -n 's/.*: check: .* \[\([-a-z]*\)\].*/\1/p' found.err | paste -sd,)
		start suppressed "$ADVERB" run --check --log off --suppress "$kinds" -- "$MISTAKES" "$name"
		expect_success suppressed
	done
}

# leak_under STATUS [OPTION]...
leak_under() {
	start leaky "$ADVERB" run --check "${@:2}" -- "$MISTAKES" objects_leaked
	expect_status leaky "$1"
}

test_suppressions_go_by_kind_and_by_program() {
	leak_under 122 --suppress cq-size,leak:another,all:mistake
	leak_under 0 --suppress ' CQ_size, Leak : ./mistakes '
	leak_under 0 --suppress 'all:mis*' --suppress grh
	ADVERB_SUPPRESS=leak leak_under 0
	ADVERB_SUPPRESS=leak leak_under 122 --suppress grh
	ADVERB_CHECK=on ADVERB_SUPPRESS=leak "$MISTAKES" objects_leaked
}

test_wrong_suppressions_are_refused() {
	expect_refusal 2 "--suppress: 'leek' is not one of .*leak.* all$" "$ADVERB" run --suppress leek true
	expect_refusal 2 "--suppress: 'leak:' names no program" "$ADVERB" run --suppress leak: true
	expect_refusal 2 "--suppress: the list is empty" "$ADVERB" run --suppress '' true
	expect_refusal 125 "ADVERB_SUPPRESS: 'leek'" env ADVERB_SUPPRESS=leek:other "$ADVERB" run true
}

test_the_device_is_silent_unless_asked() {
	start linked "$MISTAKES" write_past_the_end
	expect_success linked
	start off "$ADVERB" run --log off -- "$MISTAKES" write_past_the_end
	expect_success off
}

test_trace_shows_every_call() {
	"$ADVERB" run --log trace -- "$MISTAKES" none 2>trace.err
	for call in open_device alloc_pd reg_mr create_cq create_qp modify_qp post_recv post_send \
		poll_cq destroy_qp dereg_mr close_device; do
		grep -q "]: ibv_$call(" trace.err || fail "ibv_$call is not traced"
	done
}

test_lines_are_rate_limited() {
	"$ADVERB" run -- "$MISTAKES" port_zero 2>many.err
	(($(wc -l <many.err) < 100)) || fail "1,000 failures gave as many lines"
}

run_tests "$@"
