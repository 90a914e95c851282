#!/usr/bin/env bash
# The files of a real adapter, made up in a mount namespace, do not show under the preload.
# shellcheck source=../cli/harness.sh
source "$(dirname "$0")/../cli/harness.sh"

if [[ ${1:-} != --inside ]]; then
	unshare -rm mount -t tmpfs none /sys/class 2>/dev/null || {
		echo "skipped: no mount namespace can be made here"
		exit 77
	}
	exec unshare -rm "$0" --inside "$@"
fi
shift

test_a_real_adapter_is_hidden() {
	local path paths=(/sys/class/{infiniband/mlx5_0,infiniband_verbs/uverbs1,infiniband_mad/umad0}
		/sys/class/net/eth9/device/infiniband/mlx5_0)
	mount -t tmpfs none /sys/class
	mkdir -p "${paths[@]}"
	for path in "${paths[@]}"; do
		expect_refusal 2 "No such file" "$ADVERB" run -- ls "$path"
	done
	expect_equal "$("$ADVERB" run -- ls /sys/class)" $'infiniband\ninfiniband_verbs\nnet'
	expect_equal "$("$ADVERB" run -- "$PROBE" /sys/class/net/eth9/device)" $'adverb0\nadverb0'
}

run_tests "$@"
