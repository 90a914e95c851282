#!/usr/bin/env bash
# Usage: soft-roce.sh KERNEL_FOLDER [PATTERN]
# Stock programs and messaging between adverb and Linux's Soft-RoCE, each as client and as server.
# PATTERN picks runs by the lines that this prints. ADVERB is the program.
set -euo pipefail
here=$(realpath "$(dirname "$0")")
# shellcheck source=../hosts/common.sh
source "$here/../hosts/common.sh"
# shellcheck source=guest.sh
source "$here/guest.sh"
# shellcheck source=side.sh
source "$here/side.sh"

kernel=$(realpath -m "$1") wanted=${2:-}
[[ $(uname -m) == x86_64 ]] || skip "the guest runs this machine's programs, and is an x86-64"
[[ -e $kernel/vmlinuz ]] || skip "there is no kernel in $kernel: run make test-interop"
[[ -r /dev/net/tun && -w /dev/net/tun ]] || skip "/dev/net/tun cannot be opened"
for program in qemu-system-x86_64 busybox cpio rdma rping ibv_rc_pingpong ib_send_lat; do
	need "$program"
done
isolate "$@"

scratch=$(mktemp -d)
trap 'abandon; halt_guest; rm -rf "$scratch"' EXIT
cd "$scratch"
messaging=$(dirname "$ADVERB")/tests/msg
export ADVERB_FABRIC=interop ADVERB_LINK=auto
port=20000 runs=0 failures=0
declare -A host_of=([adverb]=1 [rxe]=2) gid_of=([adverb4]=0 [adverb6]=1)

# on adverb|rxe FUNCTION [ARGUMENT]...
on() {
	if [[ $1 == rxe ]]; then
		in_guest "${@:2}"
	elif [[ $2 == launch ]]; then
		launch "$ADVERB" run --require-traffic -- "${@:3}"
	else
		"${@:2}"
	fi
}

# launch_as SIDE WORD...: GID in a word stands for that side's index.
launch_as() {
	local words=("${@:2}")
	on "$1" launch "${words[@]/GID/${gid_of[$1$ip]}}" -p "$port"
}

# try_pair SERVER_SIDE CLIENT_SIDE tcp|cm SERVER_COMMAND CLIENT_COMMAND
try_pair() {
	local address=$IPV4${host_of[$1]} serving calling status=0
	[[ $ip$3 != 6cm ]] || address=$IPV6${host_of[$1]}
	read -ra serving <<<"${4//SERVER/$address}"
	read -ra calling <<<"${5//SERVER/$address}"
	port=$((port + 1))
	: >client
	launch_as "$1" "${serving[@]}"
	if on "$1" await_listener "$3" "$port"; then
		launch_as "$2" "${calling[@]}"
		on "$2" conclude >client || status=$?
	fi
	((status == 0)) || on "$1" abandon
	on "$1" conclude >server || status=$?
	return "$status"
}

# both_ways tcp|cm SERVER_COMMAND CLIENT_COMMAND RESULT
# RESULT is a pattern for a line of the client's. With -c, a ping-pong that gets wrong bytes says
# so, but exits with 0.
both_ways() {
	local server client title
	for server in adverb rxe; do
		[[ $server == rxe ]] && client=adverb || client=rxe
		title="IPv$ip, $client calls $server: $3"
		[[ $title =~ $wanted ]] || continue
		runs=$((runs + 1))
		if try_pair "$server" "$client" "${@:1:3}" && grep -Eq -- "$4" client &&
			! grep -Eq 'invalid data|data mismatch' server client; then
			echo "ok      $title"
			grep -h 'went each way' client || true
		else
			echo "FAILED  $title"
			tail -v -n 30 server client
			failures=$((failures + 1))
		fi
	done
}

# pingpong TRANSPORT [OPTION]...
pingpong() {
	local command="ibv_$1_pingpong -g GID -c -n 50 ${*:2}"
	both_ways tcp "$command" "$command SERVER" '^50 iters in'
}

ping_by_cm() {
	both_ways cm "rping -s -a SERVER -C 10 -V $*" "rping -c -a SERVER -C 10 -V -v $*" rdma-ping-9:
}

# perftest PROGRAM [OPTION]...
perftest() {
	local command="$1 -F -n 20 ${*:2}" meeting=cm
	[[ $command == *' -R'* ]] || meeting=tcp command+=" -x GID"
	both_ways "$meeting" "$command" "$command SERVER" '^ *[0-9]+ +20 '
}

# messaging_in_guest PROGRAM PATTERN: tests of the library, with both ends on the kernel's device.
messaging_in_guest() {
	local title="messaging on rxe: $*" launcher=launch_for began=$SECONDS
	[[ $title =~ $wanted ]] || return 0
	runs=$((runs + 1))
	[[ $1 != adapter ]] || launcher=launch_unprivileged
	in_guest "$launcher" 500 env ADVERB_DEVICE=system "$messaging/test_msg_$1" "${@:2}"
	if in_guest conclude >guest; then
		echo "ok      $title: $(grep -a PASSED guest) in $((SECONDS - began)) s"
	else
		echo "FAILED  $title"
		grep -av 'RUN  \|  OK ' guest
		failures=$((failures + 1))
	fi
}

boot_guest "$kernel" 4200
gid_of[rxe4]=$(in_guest rxe_gid_index 0000)
gid_of[rxe6]=$(in_guest rxe_gid_index "${IPV6%%:*}")
echo "Linux $(in_guest uname -r) is up after $SECONDS s"

for ip in 4 6; do
	[[ $ip == 4 ]] || has_ipv6 || continue
	pingpong rc -s 10001
	pingpong uc -s 10001
	pingpong ud -s 1001
	ping_by_cm -S 10001
done
ip=4
pingpong rc -s 10001 -m 256 -e
for program in ib_{send,write,read,atomic}_{lat,bw}; do
	perftest "$program"
	perftest "$program" -R
done

flood="env ADVERB_TEST_SEED=$RANDOM ADVERB_FAULT=completion=RETRY_EXC_ERR,nth=100,count=3,rate=2%"
flood+=" ADVERB_FABRIC=$ADVERB_FABRIC ADVERB_DEVICE=system $messaging/apart"
both_ways tcp "$flood listen SERVER" "$flood dial SERVER" 'flood has passed .* [1-9][0-9]* links'
messaging_in_guest adapter '*'
messaging_in_guest data "${GUEST_TESTS:-*}"
messaging_in_guest control "${GUEST_TESTS:-*}"

echo "$((runs - failures)) of $runs runs passed in $SECONDS s"
((runs > 0 && failures == 0))
