#!/usr/bin/env bash
# `adverb cat` and `adverb bench` between two hosts, and what is said when the way is blocked.
# shellcheck source=../cli/harness.sh
source "$(dirname "$0")/../cli/harness.sh"
# shellcheck source=common.sh
source "$(dirname "$0")/common.sh"
isolate "$@"
need nft
need rdma_client
need rping

on1=(ip netns exec host1) on2=(ip netns exec host2)

# hosts MTU [COUNT]: with no setting left in the environment.
hosts() {
	make_hosts "${2:-2}" "$1"
	unset ADVERB_LINK ADVERB_FABRIC
	seq 1 1000000 >input
}

# start_cat HOST: over RoCEv2. Unless the device is named, messaging would take TCP.
start_cat() {
	export ADVERB_DEVICE=adverb0
	start_listener receiver "${on1[@]}" "$ADVERB" cat --listen "$1:0" >output
	start sender "${on2[@]}" "$ADVERB" cat "$address" <input
}

carry_to() {
	start_cat "$1"
	expect_success sender
	expect_success receiver
	cmp input output
	(($(packets_counted 1) > 0))
}

test_cat() {
	hosts 1500
	filter 1 counter
	carry_to "${IPV4}1"
}

test_cat_over_ipv6() {
	has_ipv6 || skip "this kernel has no IPv6"
	hosts 9000
	filter 1 'meta nfproto ipv6 counter'
	carry_to "[${IPV6}1]"
}

long_test_cat_with_loss() {
	hosts 1500
	lose 5 1 2
	ADVERB_GSO=off carry_to "${IPV4}1"
}

long_test_cat_between_unequal_mtus() {
	hosts 9000
	ip -n host2 link set wire mtu 1500
	filter 1 counter
	carry_to "${IPV4}1"
}

# Host 3 routes between the two, and answers what is too wide for it with ICMP.
long_test_cat_through_a_narrow_router() {
	hosts 9000 3
	ip netns exec host3 sysctl -qw net.ipv4.ip_forward=1 net.ipv4.conf.{all,wire}.send_redirects=0
	ip -n host3 route add "${IPV4}1" dev wire mtu 1500
	ip -n host2 route add "${IPV4}1" via "${IPV4}3"
	filter 1 counter
	carry_to "${IPV4}1"
	[[ $(ip -n host2 route get "${IPV4}1") == *'mtu 1500'* ]]
}

test_bench() {
	local op pair
	hosts 9000
	for pair in :tcp adverb0:verbs; do
		export ADVERB_DEVICE=${pair%:*}
		for op in send put get; do
			start_listener server "${on1[@]}" "$ADVERB" bench --listen "${IPV4}1:0"
			"${on2[@]}" "$ADVERB" bench stream --op "$op" --size 100k --iterations 50 --verify \
				--json --connect "$address" >result
			jq -e ".verified and .bytes_per_second > 0 and .transport == \"${pair#*:}\"" result >/dev/null
			expect_success server
		done
	done
}

long_test_cat_names_a_blocked_port() {
	hosts 1500
	filter 1 drop
	filter 2 drop
	ADVERB_TUNE=peer_timeout=5s start_cat "${IPV4}1"
	expect_failure sender 'UDP port 4791 (open|blocked)'
}

port_is_open() { [[ $(ss -N host1 -Hlun "sport = $ROCE_PORT") ]]; }

# A server that only waits would not otherwise learn of its client's death.
test_launcher_disconnects_the_peer_of_a_killed_program() {
	hosts 1500
	start server "${on1[@]}" "$ADVERB" run -- rping -s -a "${IPV4}1" >/dev/null
	await port_is_open
	start client "${on2[@]}" "$ADVERB" run --require-traffic -- \
		sh -c 'echo $$ >pid && exec "$@"' sh stdbuf -oL rping -c -v -a "${IPV4}1" >pings
	await test -s pings
	kill -KILL "$(<pid)"
	await grep -q DISCONNECT server.err
}

server_listens() { [[ $(ss -N host1 -Hltn) ]]; }

# expect_cause PATTERN OPTION...: from the client of a ping-pong, which sends first.
expect_cause() {
	local command=("$ADVERB" run -- ibv_rc_pingpong -g 0 "${@:2}")
	start server "${on1[@]}" "${command[@]}" >/dev/null
	await server_listens
	start client "${on2[@]}" "${command[@]}" "${IPV4}1" >/dev/null
	expect_status client 1
	cat client.err server.err | grep -q "$1"
}

long_test_silent_firewall() {
	hosts 1500
	filter 1 drop
	expect_cause 'never answered: UDP port 4791 may be blocked'
}

test_refusing_firewall() {
	hosts 1500
	filter 1 reject
	expect_cause 'refuses UDP port 4791'
}

long_test_unreachable_host() {
	hosts 1500
	filter 1 'reject with icmp type host-unreachable'
	expect_cause "${IPV4}1 is unreachable"
}

# with_adapter COMMAND...: on host 2, whose sysfs shows a RoCE adapter with its address.
with_adapter() {
	local port=net/wire/device/infiniband/mlx5_0/ports/1
	mkdir -p "$port/gids" "$port/gid_attrs/types"
	echo 0000:0000:0000:0000:0000:ffff:c633:6402 >"$port/gids/3"
	echo 'RoCE v2' >"$port/gid_attrs/types/3"
	ip netns exec host2 sh -c 'mount --bind net /sys/class/net && exec "$@"' sh "$@"
}

long_test_adapter_that_takes_the_port() {
	local cause="adapter mlx5_0 has RoCE on, and takes UDP port 4791 at ${IPV4}2"
	local on2=(with_adapter)
	hosts 1500
	filter 2 drop
	[[ $(with_adapter "$ADVERB" doctor) == *"$cause"* ]]
	[[ $(ADVERB_UDP_PORT=4792 with_adapter "$ADVERB" doctor) != *mlx5_0* ]]
	expect_cause "$cause"
	filter 1 drop
	[[ $(ADVERB_CM_TIMEOUT_MS=8 with_adapter "$ADVERB" run -- \
		rdma_client -s "${IPV4}1" 2>&1) == *"$cause"* ]]
}

long_test_narrow_way() {
	hosts 9000
	filter 1 'meta length > 1500 drop'
	expect_cause 'too narrow for that path MTU' -m 4096
}

test_narrow_interface() {
	hosts 1500
	expect_cause 'path MTU of 4096 does not fit the route.*use 1024' -m 4096
}

run_tests "$@"
