# shellcheck shell=bash
# Makes hosts out of network namespaces, as root or as an ordinary user. A script first calls
# `isolate "$@"`. All that it makes from then on is seen by nobody else, and goes when it ends.
#
# Host I is the namespace hostI. Its interface "wire" has the addresses ${IPV4}I, which is GID 0,
# and ${IPV6}I, which is GID 1. Run a command there with `ip netns exec hostI COMMAND`.
# shellcheck source=../support/skip.sh
source "$(dirname "${BASH_SOURCE[0]}")/../support/skip.sh"

readonly IPV4=198.51.100. IPV6=2001:db8:: ROCE_PORT=4791
[[ :$PATH: == *:/usr/sbin:* ]] || PATH+=:/usr/sbin:/sbin

# isolate ARGUMENT...: starts the script again, with no way out to this machine's network.
isolate() {
	local as_root trial='mount -t tmpfs hosts /run && ip netns add trial &&
		ip netns exec trial ip link add name near type veth peer name far'
	[[ -z ${HOSTS_ISOLATED:-} ]] || return 0
	need ip
	for as_root in '' --map-root-user; do
		unshare $as_root --net --mount sh -c "$trial" 2>/dev/null || continue
		# shellcheck disable=SC2016
		HOSTS_ISOLATED=yes exec unshare $as_root --net --mount \
			sh -c 'mount -t tmpfs hosts /run && exec "$@"' sh "$BASH" "$0" "$@"
	done
	skip "no network namespace with a veth pair can be made here"
}

has_ipv6() { [[ -e /proc/net/if_inet6 ]]; }

# add_host I: with loopback alone.
add_host() {
	[[ -n ${HOSTS_ISOLATED:-} ]] || {
		echo "hosts can be made only after isolate" >&2
		exit 1
	}
	ip netns add "host$1" && ip -n "host$1" link set lo up
}

# raise_wire I MTU: gives an interface named "wire" the host's addresses, and no others.
raise_wire() {
	{
		echo "link set wire mtu $2"
		echo "address add $IPV4$1/24 dev wire"
		if has_ipv6 && (($2 >= 1280)); then
			echo "link set wire addrgenmode none"
			echo "address add $IPV6$1/64 dev wire nodad"
		fi
		echo "link set wire up"
	} | ip -n "host$1" -batch -
}

# The kernel takes up to a second to notice a carrier, and drops what is sent meanwhile.
await_carrier() {
	local deadline=$((SECONDS + 30))
	until [[ $(ip -n "host$1" -brief link show wire) == *' UP '* ]]; do
		((SECONDS < deadline)) || return 1
		sleep 0.01
	done
}

# make_hosts COUNT [MTU]: replaces any earlier hosts. Two share a veth pair. Any other number
# meet at a bridge in host0, to which host I's port is portI.
# The ends of a pair get different indices, since the kernel then reports the carrier at once.
make_hosts() {
	local count=$1 mtu=${2:-1500} host
	[[ -z ${HOSTS_ISOLATED:-} ]] || ip -all netns delete
	for ((host = 1; host <= count; host++)); do add_host "$host" || return; done
	if ((count == 2)); then
		ip -n host1 link add name wire index 101 type veth \
			peer name wire index 102 netns host2 || return
	else
		add_host 0 && ip -n host0 link add name switch up type bridge mcast_snooping 0 || return
		for ((host = 1; host <= count; host++)); do
			ip -n host0 link add name "port$host" mtu "$mtu" master switch up type veth \
				peer name wire index $((100 + host)) netns "host$host" || return
		done
	fi
	for ((host = 1; host <= count; host++)); do raise_wire "$host" "$mtu" || return; done
	for ((host = 1; host <= count; host++)); do await_carrier "$host" || return; done
	export ADVERB_LINK=auto
}

# filter I RULE...: applies nftables rules to the RoCEv2 packets that reach host I, in place of
# the last ones. On a veth, what the sender passes as one GSO message is one packet to a rule.
filter() {
	need nft
	ip netns exec "host$1" nft -f - <<-END
		add table inet hosts
		delete table inet hosts
		table inet hosts {
			chain arrivals {
				type filter hook input priority filter
				$(printf "iifname ${FILTERED_INTERFACE:-wire} udp dport $ROCE_PORT %s\n" "${@:2}")
			}
		}
	END
}

# lose PERCENT I...: each of these hosts loses that share of what reaches it. It also loses its
# fourth packet, since by chance a short run could lose none.
lose() {
	local host
	for host in "${@:2}"; do
		filter "$host" "numgen inc mod 1000000000 == 3 counter drop" \
			"numgen random mod 100 < $1 counter drop" || return
	done
}

# packets_counted I: by each `counter` in the host's rules.
packets_counted() {
	ip netns exec "host$1" nft list table inet hosts |
		awk 'sub(/.*counter packets /, "") { sum += $1 } END { print sum + 0 }'
}

# datagrams_received I: that the host's UDP sockets have read, over both IP versions.
datagrams_received() {
	ip netns exec "host$1" cat /proc/net/snmp /proc/net/snmp6 2>/dev/null |
		awk '/^(Udp:|Udp6InDatagrams)/ { sum += $2 } END { print sum + 0 }'
}
