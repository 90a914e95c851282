#!/usr/bin/env bash
# Usage: stock.sh HASTY_CLOCK tools|rsockets|multicast|perftest
# librdmacm's own programs, and perftest through the connection manager.
# shellcheck source=../stock/common.sh
source "$(dirname "$0")/../stock/common.sh"
readonly HOST=${HOSTS_SERVER:-127.0.0.1}
hasty_clock=$(realpath "$1")

# The fabric is ours alone, so any such name is the server's.
await_name() {
	local deadline=$((SECONDS + 30))
	until "${on_server[@]}" grep -aq "@adverb/$ADVERB_FABRIC/cm/$1" /proc/net/unix; do
		if ! kill -0 "$server" 2>/dev/null || ((SECONDS > deadline)); then
			fail "the server does not start"
		fi
		sleep 0.01
	done
}

# converse SERVER CLIENT [OPTION]...
# Each command is one string of words, and both get the options.
converse() {
	local run=(timeout 60 "$ADVERB" run --require-traffic --) serving calling status=0
	read -ra serving <<<"$1"
	read -ra calling <<<"$2"
	echo "$2 ${*:3}"
	need "${serving[0]}"
	"${on_server[@]}" "${run[@]}" "${serving[@]}" "${@:3}" >"$scratch/server" 2>&1 &
	server=$!
	await_name "${ready:-in/}"
	"${on_client[@]}" "${run[@]}" "${calling[@]}" "${@:3}" >"$scratch/client" 2>&1 ||
		fail "the client ended with status $?"
	wait "$server" || status=$?
	server=
	((status == 0)) || fail "the server ended with status $status"
}

pings() {
	converse "rping -s" "rping -c -v" -a "$HOST" -C 10 -V
	expect_line client 'rdma-ping-9:'
	converse "rping -s" "rping -c -v" -a "$HOST" -C 10 -V -q
	expect_line client 'rdma-ping-9:'
	if ! between_hosts && grep -qs '^0\{31\}1 ' /proc/net/if_inet6; then
		converse "rping -s -a ::" "rping -c -v -a ::1" -C 10 -V
		expect_line client 'rdma-ping-9:'
	fi
}

tools() {
	converse ucmatose "ucmatose -s $HOST"
	expect_line server 'data transfers complete'
	converse ucmatose "ucmatose -s $HOST" -c 4 -m -t 32 -a 14
	expect_line client 'data transfers complete'
	if ! is_lossy; then
		converse udaddy "udaddy -s $HOST" -c 2
		expect_line client 'data transfers complete'
	fi
	converse rdma_server "rdma_client -s $HOST"
	expect_line server 'end 0'
	for transport in r x; do
		converse rdma_xserver "rdma_xclient -s $HOST" -c "$transport"
		expect_line server 'end 0'
	done
}

# Not mode a, whose client takes a quick server's hang-up for an error.
rsockets() {
	for mode in v b n; do
		converse rstream "rstream -s $HOST" -S 4096 -C 10 -I 5 -T "$mode"
		expect_line client '^custom +4k +10 +5 '
	done
	converse rstream "rstream -s $HOST" -S 1000000 -C 2 -I 2 -T v
	expect_line client '^custom '
	converse riostream "riostream -s $HOST" -S 4096 -C 10 -I 5
	expect_line client '^custom +4k +10 +5 '
}

# It listens to nothing, but its sender waits three seconds for the receiver.
multicast() {
	local group=239.1.2.3
	[[ $HOST != *:* ]] || group=ff0e::1:2:3
	ready=00/ converse "mckey -b $HOST" "mckey -s -o -b ${HOSTS_CLIENT:-$HOST}" -m "$group"
	expect_line server 'data transfers complete'
}

# measure PROGRAM ITERATIONS [OPTION]...
# Its figures are not looked at: they are "inf" if perftest is preempted while it times the CPU.
measure() {
	LD_PRELOAD=$hasty_clock converse "$1" "$1 $HOST" --CPU-freq --rdma_cm -n "$2" "${@:3}"
	expect_line client "^ *[0-9]+ +$((${qps:-1} * $2)) "
}

perftest() {
	for program in ib_{send,write,read,atomic}_{lat,bw}; do
		measure "$program" 20
	done
	measure ib_send_lat 20 --events
	is_lossy || measure ib_send_bw 20 -c UD -s 256
	qps=8 measure ib_write_bw 20 --bidirectional -q 8
}

case $2 in
pings) pings ;;
tools) tools ;;
rsockets) rsockets ;;
multicast) multicast ;;
perftest) perftest ;;
*) fail "there is no part '$2'" ;;
esac
