#!/usr/bin/env bash
# Ordinary tools and unusual builds under the preload.
# shellcheck source=../cli/harness.sh
source "$(dirname "$0")/../cli/harness.sh"

test_tools_can_walk_the_tree() {
	"$ADVERB" run -- ls -lR /sys/class/infiniband /dev/infiniband >listing 2>ls.err
	[[ ! -s ls.err ]]
	grep -q '^crw-rw-rw- .* rdma_cm$' listing
	expect_equal "$("$ADVERB" run -- find /sys/class/infiniband -name link_layer -exec cat {} +)" \
		Ethernet
	expect_equal "$("$ADVERB" run -- sh -c 'cat /sys/class/infiniband_verbs/*/ibdev')" adverb0
}

test_a_shell_has_the_same_descriptors_and_threads() {
	# shellcheck disable=SC2016
	local look='echo /proc/self/fd/*; set -- /proc/self/task/*; echo $#'
	expect_equal "$("$ADVERB" run -- sh -c "$look")" "$(sh -c "$look")"
	expect_equal "$("$ADVERB" run --require-traffic -- sh -c "$look; exit 1" || true)" \
		"$(sh -c "$look")"
}

test_another_preload_works_on_either_side() {
	local ours order
	ours=$(env -u LD_PRELOAD "$ADVERB" run -- printenv LD_PRELOAD)
	for order in "$PLUGIN:$ours" "$ours:$PLUGIN"; do
		LD_PRELOAD=$order "$ADVERB" run -- "$PROBE" /known/to/the/plugin /dev/infiniband / >found
		expect_equal "$(<found)" $'adverb0\nadverb0'
	done
}

# Older sanitizer runtimes cannot place their shadow memory under newer kernels' randomisation.
fixed_layout() {
	if setarch -R true 2>/dev/null; then setarch -R "$@"; else "$@"; fi
}

test_address_sanitizer_programs_run() {
	local runtime
	expect_equal "$(fixed_layout "$ADVERB" run -- "$SANITIZED_PROBE")" $'adverb0\nadverb0'
	# As an interpreter with a sanitized module needs it.
	runtime=$(ldd "$SANITIZED_PROBE" | awk '$1 ~ /asan/ { print $3 }')
	expect_equal "$(fixed_layout env LD_PRELOAD="$runtime" "$ADVERB" run -- "$SANITIZED_PROBE")" \
		$'adverb0\nadverb0'
}

run_tests "$@"
