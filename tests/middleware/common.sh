# shellcheck shell=bash
# Sourced by the middleware tests. These programs use every interface that they find, so the
# script starts again in a network namespace of its own, where every port is free as well.
# shellcheck source=../cli/harness.sh
source "$(dirname "$0")/../cli/harness.sh"
# shellcheck source=../support/skip.sh
source "$(dirname "${BASH_SOURCE[0]}")/../support/skip.sh"
# shellcheck source=../hosts/sides.sh
source "$(dirname "$0")/../hosts/sides.sh"

readonly HOST=${HOSTS_SERVER_IPV4:-198.51.100.1}
watched=("$ADVERB" run --require-traffic --)

make_own_network() {
	if [[ -z ${IN_OWN_NETWORK:-} ]]; then
		need ip
		unshare -rn ip link add name near type veth peer name far 2>/dev/null ||
			skip "no network namespace with a veth pair can be made here"
		IN_OWN_NETWORK=yes exec unshare -rn "$0" "$@"
	fi
	ip -batch - <<-END
		link add name near type veth peer name far
		link set near addrgenmode none
		link set far addrgenmode none
		address add $HOST/24 dev near
		link set lo up
		link set near up
		link set far up
	END
}

between_hosts || make_own_network "$@" || exit

is_listening() {
	has_ended "${pid_of[server]}" || [[ -n $("${on_server[@]}" ss -Hltn "sport = $1") ]]
}

# start_pair PORT COMMAND...: as the server, and with the address added as the client.
# Their output is in server.out and client.out.
start_pair() {
	start server "${on_server[@]}" "${watched[@]}" "${@:2}" >server.out
	await is_listening "$1"
	start client "${on_client[@]}" "${watched[@]}" "${@:2}" "$HOST" >client.out
}

# expect_no_false_alarm FILE...: about what these libraries do in any run.
expect_no_false_alarm() {
	! grep -E '^adverb.*(receive queue is full|rdma_reject|reject reason 4\)|write of 0 bytes.*RETRY_EXC)' "$@" ||
		fail "it passed, but with alarming lines"
}

run_pair() {
	start_pair "$@"
	expect_status client 0
	expect_status server 0
}
