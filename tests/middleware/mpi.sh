#!/usr/bin/env bash
# Open MPI over UCX and over libfabric: four ranks here, or two on each of four hosts.
# shellcheck source=common.sh
source "$(dirname "$0")/common.sh"
need mpirun

ranks=4 placement=()
if between_hosts; then
	ranks=8
	placement=(--host "$(printf "${HOST%.*}.%d:2\n" 1 2 3 4 | paste -sd,)" --bind-to none
		--mca plm_rsh_agent "$(realpath "$(dirname "$0")/../hosts/remote_shell.sh")"
		--mca mpi_yield_when_idle 1)
fi

# check_over OPTION...: no other transport is left, and each rank must itself have traffic.
check_over() {
	TMPDIR=$PWD "${on_server[@]}" "$ADVERB" run -- mpirun --allow-run-as-root --oversubscribe \
		-np "$ranks" "${placement[@]}" --timeout "$PATIENCE_SECONDS" --mca btl self "$@" \
		"${watched[@]}" "$MPI_CHECK" collectives one-sided >output 2>mpirun.err ||
		fail "$(<output)"
	grep -qx "collectives: correct on $ranks ranks" output
	grep -qx "one-sided: correct on $ranks ranks" output
	expect_no_false_alarm mpirun.err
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
