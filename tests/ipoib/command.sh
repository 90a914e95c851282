#!/usr/bin/env bash
# What `adverb ipoib` refuses, and a peer that keeps or breaks the rules (actor.c).
source "$(dirname "$0")/common.sh"

test_bad_options() {
	refuses() { expect_refusal 2 "$1" "$ADVERB" ipoib "${@:2}"; }
	refuses "--address: '10.0.0.300/24'.*such as" --address 10.0.0.300/24
	refuses "prefix length" --address 10.0.0.1
	refuses "prefix length" --address fd00::1/129
	refuses "not the address of one host" --address 224.0.0.1/24
	refuses "--mode: 'fast'.*connected" --mode fast
	refuses "--pkey" --pkey 0x10000
	refuses "--name: 'a/b'" --name a/b
	refuses "--tune: neighbours.*32" --tune neighbours=1
}

test_what_the_host_refuses() {
	refuses() { expect_refusal 1 "$@"; }
	refuses "no network namespace 'nowhere'.*ip netns add" "$ADVERB" ipoib --netns nowhere
	refuses "an interface 'lo' already.*--name" "$ADVERB" ipoib --name lo
	refuses "no right to create.*CAP_NET_ADMIN" setpriv --bounding-set=-net_admin "$ADVERB" ipoib
	refuses "no GID 60" "$ADVERB" ipoib --gid 60
}

test_deleting_the_interface_ends_it() {
	make_network
	start_node 1
	on 1 ip link delete ib0
	expect_status node1 1
	grep -q 'has been deleted' node1.err
}

# act SCENE FILTER
act() {
	make_network
	start_node 1
	"$ACTOR" "$1" /run/netns/host1
	await holds 1 "$2"
}

test_a_peer_with_only_the_standard_service() { act one_service '.dials == 3 and .connects == 1'; }
test_a_peer_with_no_service_stays_on_ud() { act no_service '.dial_failures == 1'; }
test_an_mtu_of_zero_is_refused_both_ways() { act bad_terms '.malformed == 2 and .rejects == 2'; }
test_the_smaller_address_accepts_a_crossing() { act cross_from_above '.crossings == 1 and .accepts == 1'; }
test_the_larger_address_rejects_it() { act cross_from_below '.crossings == 1 and .accepts == 0'; }
test_malformed_frames_are_counted() { act malformed '.malformed == 4'; }

run_tests "$@"
