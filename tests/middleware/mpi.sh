#!/usr/bin/env bash
# Four ranks of Open MPI, over UCX and over libfabric.
# shellcheck source=common.sh
source "$(dirname "$0")/common.sh"
need mpirun

# check_over OPTION...: no other transport is left, and each rank must itself have traffic.
check_over() {
	TMPDIR=$PWD "$ADVERB" run -- mpirun --allow-run-as-root --oversubscribe -np 4 \
		--timeout "$PATIENCE_SECONDS" --mca btl self "$@" \
		"${watched[@]}" "$MPI_CHECK" collectives one-sided >output 2>mpirun.err ||
		fail "$(<output)"
	grep -qx 'collectives: correct on 4 ranks' output
	grep -qx 'one-sided: correct on 4 ranks' output
}

test_ucx() {
	check_over --mca pml ucx --mca osc ucx --mca pml_ucx_tls any --mca pml_ucx_devices any \
		-x UCX_TLS=rc_verbs,ud_verbs,self
}

test_libfabric() {
	check_over --mca pml cm --mca mtl ofi --mca osc pt2pt \
		--mca mtl_ofi_provider_include 'verbs;ofi_rxm'
}

run_tests "$@"
