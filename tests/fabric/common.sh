# shellcheck shell=bash
# Sourced by the tests that run other people's programs on the provider. Those listen on every
# interface, so the script starts again in a network namespace of its own.
# shellcheck source=../cli/harness.sh
source "$(dirname "$0")/../cli/harness.sh"
# shellcheck source=../hosts/common.sh
source "$(dirname "$0")/../hosts/common.sh"
need mpirun
isolate "$@"
ip link set lo up

# The provider logs each connection's transport, and its counters when an endpoint closes.
export FI_LOG_LEVEL=info FI_LOG_PROV=adverb FI_LOG_SUBSYS=ep_ctrl,ep_data
mpirun=("$ADVERB" mpirun --allow-run-as-root --oversubscribe --bind-to none
	--timeout "$PATIENCE_SECONDS" --mca mpi_yield_when_idle 1)

# The harness chooses a link of the software device, which would put messaging on that device.
use_default_transports() {
	unset ADVERB_LINK
	export TMPDIR=$PWD
}

# run_job ARGUMENT...: with its output in job.out and job.err.
run_job() {
	"${mpirun[@]}" "$@" >job.out 2>job.err || fail "$(<job.out)"
}

# expect_correct RANKS JOB...
expect_correct() {
	local job
	for job in "${@:2}"; do
		grep -qxF "$job: correct on $1 ranks" job.out || fail "no result of $job"
	done
}

# counted NAME LOG...: the sum over all endpoints.
counted() {
	awk -v name="$1" '$(NF - 2) == "counter" && $(NF - 1) == name { sum += $NF }
		END { print sum + 0 }' <(grep -h ' counter ' "${@:2}")
}

# expect_carried MESSAGES TRANSPORTS LOG...: at least so many, over exactly these transports.
expect_carried() {
	local sent
	sent=$(counted messages_sent "${@:3}")
	((sent >= $1)) || fail "the provider sent $sent messages, not $1 or more"
	expect_equal "$(sed -n 's/.* is reached over \([a-z]*\):.*/\1/p' "${@:3}" | sort -u | xargs)" "$2"
}
