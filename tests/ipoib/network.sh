#!/usr/bin/env bash
# Ordinary programs over IPoIB.
source "$(dirname "$0")/common.sh"
need ping
need socat

datagram_mtu=2044
((${WIRE_MTU:-9000} > 2200)) || datagram_mtu=1020
versions=(10.9.0.)
! has_ipv6 || versions+=(fd09::)

test_ping_small_and_large() {
	start_nodes
	grep -q "connected mode, with MTU 65520; datagrams carry $datagram_mtu" node1.err
	for network in "${versions[@]}"; do
		for size in 60000 56 1232; do
			await answers 1 "${network}2" -s "$size" -M 'do'
			await answers 3 "${network}1" -s "$size" -M 'do'
		done
	done
	holds 1 '.connects >= 2 and .accepts >= 2 and .sent_copied > 0 and .sent_in_place > 0 and
		.received_connected > 0 and .too_big == 0 and .malformed == 0'
}

is_listening() { [[ -n $(on "$1" ss -Hln "sport = :$2") ]]; }

# stream BYTES FROM TO: over TCP, with the checksums compared.
stream() {
	{ on "$3" socat -u -b 262144 TCP-LISTEN:5001,reuseaddr - | cksum >received; } &
	await is_listening "$3" 5001
	for _ in $(seq $(($1 >> 24))); do cat noise; done | tee >(cksum >sent) |
		on "$2" socat -u -b 262144 - "TCP:10.9.0.$3:5001"
	wait $!
	await test -s sent
	expect_equal "$(<received)" "$(<sent)"
	expect_equal "$(cut -d' ' -f2 received)" "$1"
	rm sent
}

make_noise() { head -c 16M /dev/urandom >noise; }

long_test_a_gibibyte_over_tcp() {
	start_nodes
	make_noise
	stream $((1 << 30)) 1 2
}

long_test_without_an_srq_and_with_moderation() {
	start_nodes --tune srq=off,moderation=on,receives=511
	make_noise
	stream $((1 << 25)) 1 2
	holds 2 '.received_connected_bytes > 30000000'
}

# shout TEXT: to the group, from node 1.
shout() { echo "$1" | on 1 socat -u - UDP-DATAGRAM:224.1.2.3:5002,ip-multicast-if=10.9.0.1; }

long_test_multicast_reaches_exactly_the_members() {
	make_network
	for node in 1 2 3; do
		! has_ipv6 || on "$node" sh -c 'echo 1 >/proc/sys/net/ipv6/conf/default/disable_ipv6'
		ONLY_IPV4=yes start_node "$node"
	done
	holds 2 true
	usual=$(jq .groups status2.err)
	start member ip netns exec host2 socat -u \
		UDP-RECV:5002,ip-add-membership=224.1.2.3:10.9.0.2 - >heard
	await holds 2 ".groups == $usual + 1"
	long=$(printf 'x%.0s' {1..900})
	shout "$long"
	await grep -q "$long" heard
	kill_hard member
	await holds 2 ".groups == $usual"
	shout "$long"
	await answers 1 10.9.0.2
	await answers 1 10.9.0.3
	holds 2 '.received_datagram_bytes | . > 900 and . < 1800'
	holds 3 '.received_datagram_bytes < 900'
	holds 1 '.received_datagram_bytes < 900'
}

test_broadcast_and_ipv6_multicast() {
	start_nodes
	on 3 sh -c 'echo 0 >/proc/sys/net/ipv4/icmp_echo_ignore_broadcasts'
	await answers 1 10.9.0.255 -b -s 3000 -M dont
	holds 1 '.fragmented > 0'
	! has_ipv6 || await answers 1 ff02::1%ib0 -L
}

test_a_datagram_node_teaches_the_smaller_mtu() {
	make_network
	start_node 1
	ONLY_IPV4=$( ((datagram_mtu >= 1280)) || echo yes) start_node 2 --mode datagram
	await answers 1 10.9.0.2
	await answers 1 10.9.0.2 -s 60000 -M dont
	holds 1 '.fragmented > 0 and .too_big == 0 and .dials == 0'
	for network in "${versions[@]}"; do
		[[ $network != *: ]] || ((datagram_mtu >= 1280)) || continue
		await answers 1 "${network}2" -s 60000
		on 1 ip route get "${network}2" | grep -q "mtu $datagram_mtu"
	done
	make_noise
	stream $((1 << 24)) 1 2
}

long_test_unequal_mtus_give_the_smaller() {
	make_network
	start_node 1
	start_node 2 --tune mtu=9000
	await answers 1 10.9.0.2 -s 20000
	on 1 ip route get 10.9.0.2 | grep -q 'mtu 9000'
}

long_test_a_restarted_node_is_back_and_the_others_go_on() {
	start_nodes
	mkfifo input
	exec 3<>input
	start reader ip netns exec host2 socat -u TCP-LISTEN:5001 - >output
	await is_listening 2 5001
	start writer ip netns exec host1 socat -u - TCP:10.9.0.2:5001 <input
	echo before >&3
	await grep -q before output
	await answers 1 10.9.0.3 -s 60000
	kill_hard node3
	! answers 1 10.9.0.3 -s 60000 || fail "a dead node answers"
	start_node 3
	for network in "${versions[@]}"; do
		await answers 1 "${network}3" -s 60000 -M 'do'
	done
	echo after >&3
	await grep -q after output
	holds 2 '.resets == 0 and .closes == 0'
}

long_test_a_stopped_node_holds_up_no_other() {
	start_nodes
	await answers 1 10.9.0.3 -s 60000
	kill -STOP "${pid_of[node3]}"
	start flood ip netns exec host1 socat -u -b 60000 /dev/zero UDP-DATAGRAM:10.9.0.3:9
	await holds 1 '.pauses > 0 and .resumes > 0 and .dropped_no_room > 0'
	await answers 1 10.9.0.2 -s 60000
	await holds 1 '.resets > 0'
	kill "${pid_of[node1]}"
	expect_status node1 0
	! on 1 ip link show ib0 2>/dev/null || fail "the interface is left behind"
}

long_test_a_gateway_is_used() {
	start_nodes
	on 2 ip address add 10.77.0.1/32 dev lo
	on 1 ip route add 10.77.0.0/24 via 10.9.0.2
	await answers 1 10.77.0.1
}

long_test_an_address_added_later_is_answered() {
	start_nodes
	on 2 ip address add 10.9.0.22/24 dev ib0
	await answers 1 10.9.0.22
}

long_test_partitions_do_not_meet() {
	make_network
	start_node 1 --pkey 0x8001
	start_node 2 --pkey 1
	start_node 3 --pkey 2
	await answers 1 10.9.0.2
	! answers 1 10.9.0.3 || fail "another partition answers"
}

long_test_idle_connections_are_closed_and_neighbours_asked_again() {
	make_network
	start_node 1 --tune idle=100ms,revalidate=50ms
	start_node 2
	await answers 1 10.9.0.2 -s 9000
	await holds 1 '.idle_closes_dialled > 0 and .idle_closes_accepted > 0'
	await answers 1 10.9.0.2 -s 9000
	holds 1 '.connects >= 2 and .solicitations >= 2'
}

long_test_the_table_and_its_queues_are_bounded() {
	make_network
	start_node 1 --tune neighbours=32
	start_node 2
	await answers 1 10.9.0.2 -s 9000
	# shellcheck disable=SC2016
	on 1 bash -c 'for host in {100..199}; do for _ in {1..4}; do
		echo >/dev/udp/10.9.0.$host/9; done; done'
	await holds 1 '.neighbours <= 32 and .evictions > 60 and .dropped_no_neighbour > 300 and
		.closes > 0'
	await answers 1 10.9.0.2 -s 9000
}

has_struck() { answers 1 10.9.0.2 -s 9000 && holds "$1" ".$2 > 0"; }

# strike I FAULT COUNTER: the node counts it, and traffic goes on.
strike() {
	by_device "$1" "$ADVERB" fault "${pid_of[node$1]}" "$2"
	await has_struck "$1" "$3"
}

long_test_faults_cost_a_packet_or_a_connection() {
	start_nodes
	await answers 1 10.9.0.2 -s 9000
	strike 1 call=ibv_post_send,nth=1 send_errors
	strike 2 call=ibv_post_srq_recv,count=5 repost_failures
	strike 1 completion=RETRY_EXC_ERR,nth=1 resets
	strike 2 completion=LOC_LEN_ERR,queue=receive,nth=1 receive_errors
	strike 2 event=qp-fatal resets
	await answers 3 10.9.0.2 -s 9000
	by_device 3 "$ADVERB" fault "${pid_of[node3]}" event=unplug
	expect_status node3 1
	grep -q 'the device has failed' node3.err
}

long_test_each_step_of_connecting_may_fail() {
	make_network
	start_node 1
	for call in ibv_create_qp rdma_connect rdma_init_qp_attr ibv_modify_qp rdma_accept \
		rdma_establish ibv_create_ah; do
		start_node 2
		by_device 2 "$ADVERB" fault "${pid_of[node2]}" "call=$call,nth=1"
		await answers 2 10.9.0.1
		await answers 1 10.9.0.2
		kill "${pid_of[node2]}"
		expect_status node2 0
	done
}

long_test_a_small_srq_will_do() {
	make_network
	ADVERB_FAULT=call=ibv_create_srq,count=4 start_node 1
	start_node 2
	await answers 2 10.9.0.1 -s 60000
}

run_tests "$@"
