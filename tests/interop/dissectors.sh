#!/usr/bin/env bash
# tshark and scapy read a capture of our packets. ADVERB is the program.
set -euo pipefail
here=$(realpath "$(dirname "$0")")
# shellcheck source=../hosts/common.sh
source "$here/../hosts/common.sh"
need tshark
/usr/bin/python3 -c 'import scapy' || skip "scapy is not installed"
isolate "$@"

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
make_hosts 2
export ADVERB_GSO=off # or a veth would show each burst as one datagram

ping="'$ADVERB' run -- rping -a ${IPV4}1 -C 3 -S 2501 -V"
ip netns exec host1 /usr/bin/python3 -B "$here/dissect.py" ours.pcap bash -ec "
	$ping -s >/dev/null 2>&1 &
	until grep -aq /cm/in/ /proc/net/unix; do kill -0 \$! && sleep 0.01; done
	ip netns exec host2 $ping -c >/dev/null 2>&1
	wait \$!"

tshark -r ours.pcap >summary 2>/dev/null
for expected in ConnectRequest ConnectReply ReadyToUse 'RC Send Only' 'RC Acknowledge' \
	'RDMA Read Request' 'RDMA Read Response Middle' 'RDMA Write First' 'RDMA Write Last'; do
	grep -q "$expected" summary || { cat summary && echo "tshark sees no $expected" && exit 1; }
done
if grep -i malformed summary; then exit 1; fi
echo "tshark decodes $(wc -l <summary) packets"
