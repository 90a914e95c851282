#!/usr/bin/env bash
# What a suite's scripts do around its programs: `rdma`, `ibstatus`, and the shell in /sys.
# shellcheck disable=SC2016 # the shells under test expand these
# shellcheck source=../cli/harness.sh
source "$(dirname "$0")/../cli/harness.sh"
# shellcheck source=../support/skip.sh
source "$(dirname "$0")/../support/skip.sh"

PATH+=:/usr/sbin:/sbin
readonly DEVICE=/sys/class/infiniband/adverb0 HOST=198.51.100.1
readonly COUNTERS=$DEVICE/ports/1/counters

# With an interface to name, and a /dev/shm that takes the counters away with it.
if [[ -z ${IN_OWN_NAMESPACES:-} ]]; then
	for program in rdma ibstatus jq ibv_rc_pingpong; do need "$program"; done
	set_up="mount -t tmpfs none /dev/shm && ip link add near type veth peer name far &&
		ip address add $HOST/24 dev near && for name in lo near far; do ip link set \$name up; done"
	unshare -rnm sh -c "$set_up" 2>/dev/null || skip "no network and mount namespaces can be made here"
	IN_OWN_NAMESPACES=yes exec unshare -rnm sh -c "$set_up"' && exec "$@"' sh "$0" "$@"
fi

under() { "$ADVERB" run -- "$@"; }
counter() { under cat "$COUNTERS/$1"; }

is_listening() { [[ -n $(ss -Hltn 'sport = 18515') ]]; }

# serve [OPTION OF ADVERB RUN]...: for 10 messages of 4096 bytes each way.
serve() {
	start server "$ADVERB" run "$@" -- ibv_rc_pingpong -g 0 -n 10 -e >/dev/null
	await is_listening
}

call() {
	"$ADVERB" run "$@" -- ibv_rc_pingpong -g 0 -n 10 -e "$HOST" >/dev/null
	expect_success server
}

test_rdma_shows_devices_and_links() {
	expect_equal "$(under rdma link)" "link adverb0/1 state ACTIVE physical_state LINK_UP netdev near "
	expect_equal "$(ADVERB_DEVICES=2 under rdma link show -j | jq -c 'map([.ifname, .port, .netdev])')" \
		'[["adverb0",1,"near"],["adverb1",1,"near"]]'
	expect_equal "$(under rdma -j dev | jq -r '.[].node_guid')" "$(under cat $DEVICE/node_guid)"
	expect_refusal 1 "Operation not supported" "$ADVERB" run rdma link delete adverb0
}

test_rdma_shows_the_qps_of_this_fabric() {
	expect_equal "$(under rdma -j res show qp)" '[]'
	serve
	expect_equal "$(under rdma -j res show qp | jq -c 'map([.type, .state, .pid, .comm])')" \
		"[[\"RC\",\"INIT\",${pid_of[server]},\"ibv_rc_pingpong\"]]"
	expect_equal "$(under rdma res)" "0: adverb0: qp 1 "
	expect_equal "$(ADVERB_FABRIC=another under rdma res show qp)" ""
	expect_equal "$(ADVERB_DEVICES=2 under rdma res show qp link adverb1)" ""
}

test_ibstatus() {
	under ibstatus >status
	grep -q "^Infiniband device 'adverb0' port 1 status" status
	grep -q 'default gid:.*:ffff:c633:6401$' status
	grep -q 'state:.*4: ACTIVE$' status
}

test_shells_can_enter_the_tree_and_leave_it() {
	local shell
	for shell in sh bash; do
		expect_equal "$(under "$shell" -ec 'cd /sys/class/infiniband; cd ./*/ports; env pwd; echo *
			cat 1/link_layer; ls ../../../infiniband_verbs; cd -P ../../..; ls -d infiniband')" \
			"$DEVICE"$'/ports\n1\nEthernet\nabi_version\nuverbs0\ninfiniband'
	done
}

test_the_tree_can_be_copied() {
	under cp -a /sys/class/infiniband copy
	cmp copy/adverb0/node_type <<<"1: CA"
	expect_equal "$(readlink copy/adverb0/device/net/near)" /sys/class/net/near
}

test_the_interface_and_the_device_lead_to_each_other() {
	expect_equal "$(under cat $DEVICE/parent)" near
	expect_equal "$(under ls /sys/class/net/near/device/infiniband/ $DEVICE/device/infiniband_verbs | xargs)" \
		"$DEVICE/device/infiniband_verbs: uverbs0 /sys/class/net/near/device/infiniband/: adverb0"
	# This namespace's interfaces show only in a sysfs of its own.
	expect_equal "$(unshare -m sh -c 'mount -t tmpfs none /sys/class && mkdir -p /sys/class/net/near &&
		echo 1500 >/sys/class/net/near/mtu && exec "$@"' sh "$ADVERB" run cat $DEVICE/device/net/near/mtu)" 1500
}

test_counters_outlast_the_programs() {
	local name
	expect_equal "$(counter port_xmit_data)" 0
	serve --link shm
	call --link shm
	for name in xmit rcv; do
		expect_equal "$(counter "port_${name}_data") $(counter "port_${name}_packets")" "$((20 * 4096 / 4)) 20"
	done
	serve --link udp
	call --link udp
	for name in xmit rcv; do
		(($(counter "port_${name}_data") > 2 * 20 * 4096 / 4))
	done
	expect_equal "$(ADVERB_FABRIC=another counter port_xmit_data)" 0
}

test_counters_move_while_a_program_runs() {
	need rping
	start server "$ADVERB" run -- rping -s -a "$HOST"
	await grep -aq "@adverb/$ADVERB_FABRIC/cm/in/" /proc/net/unix
	start client "$ADVERB" run -- rping -c -a "$HOST"
	# Through one descriptor, as perftest reads them.
	under timeout "$PATIENCE_SECONDS" perl -e 'open my $file, "<", shift or die; my ($first, $now);
		sysread $file, $first, 32;
		do { sysseek $file, 0, 0; sysread $file, $now, 32 } until $now > $first' $COUNTERS/port_rcv_data
}

test_a_program_that_never_closes_the_device_is_counted() {
	need rping
	expect_equal "$(counter port_xmit_data)" 0
	start server "$ADVERB" run -- rping -s -a "$HOST" -C 1 -S 1000 >/dev/null
	await grep -aq "@adverb/$ADVERB_FABRIC/cm/in/" /proc/net/unix
	under rping -c -a "$HOST" -C 1 -S 1000 &>/dev/null
	expect_status server 0
	(($(counter port_xmit_data) >= 2 * 1000 / 4))
}

run_tests "$@"
