#!/usr/bin/env bash
# Usage: demo.sh ADVERB [FILE]
# Moves a file between two processes, checks it, and measures the connection: over shared memory,
# then over verbs on the software device.
set -euo pipefail

adverb=$1
# The compiler proper is a large file that any machine with a build has.
file=${2:-$(cc -print-prog-name=cc1)}
[[ $# -gt 1 || -f $file ]] || file=$adverb

scratch=$(mktemp -d)
trap 'jobs -pr | xargs -r kill; rm -rf "$scratch"' EXIT
mkfifo "$scratch/messages"

move_file() {
	local receiver announcement
	"$adverb" cat --listen 127.0.0.1:0 >"$scratch/copy" 2>"$scratch/messages" &
	receiver=$!
	exec 3<"$scratch/messages"
	read -r announcement <&3
	if [[ $announcement != *"listening on "* ]]; then
		echo "$announcement" >&2
		exit 1
	fi
	"$adverb" cat "${announcement##* }" <"$file"
	cat <&3 >&2
	wait "$receiver"

	echo "  original  $(sha256sum <"$file" | cut -d' ' -f1)"
	echo "  copy      $(sha256sum <"$scratch/copy" | cut -d' ' -f1)"
	cmp "$file" "$scratch/copy"
	echo "The copy is identical."
}

export ADVERB_DEVICE=shm
echo "Moving $file ($(wc -c <"$file") bytes) over shared memory with 'adverb cat'"
move_file

echo
echo "Latency, message rate and bandwidth with 'adverb bench'"
"$adverb" bench latency --size 8
"$adverb" bench stream --size 8
"$adverb" bench stream --size 1M

export ADVERB_DEVICE=adverb0
echo
echo "Moving it again over RDMA verbs, on the software device (ADVERB_DEVICE=adverb0)"
move_file
"$adverb" bench stream --size 1M
