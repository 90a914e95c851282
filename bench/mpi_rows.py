"""The libfabric provider under Open MPI, beside Open MPI's own transports and UCX."""

import json
import shlex
from dataclasses import dataclass, replace

from programs import CLIENT_ADDRESS, HOSTS, LATENCY, MIB, MPIRUN, SERVER_ADDRESS
from programs import Measure, Programs, output_of
from rows import KIB, Row, Rows, beside

REMOTE_SHELL = HOSTS.parent.parent / "tests" / "hosts" / "remote_shell.sh"
MTU = 1500
OURS = "adverb"
RIVALS = {
    "vader": {"pml": "ob1", "btl": "vader,self"},
    "btl tcp": {"pml": "ob1", "btl": "tcp,self"},
    "UCX": {"pml": "ucx", "pml_ucx_tls": "any", "pml_ucx_devices": "any", "btl": "self"},
}


@dataclass(frozen=True)
class Job:
    """A run of bench/mpi_time.c."""

    test: str
    size: int
    steps: int
    ranks: int = 2
    on_two_hosts: bool = False

    def command(self, run: Programs, transport: str) -> list[str]:
        settings = {**RIVALS.get(transport, {}), "mpi_yield_when_idle": str(int(self.ranks > 2))}
        command = [str(run.build / "adverb")] if transport == OURS else []
        command += MPIRUN
        if self.on_two_hosts:
            settings["plm_rsh_agent"] = str(REMOTE_SHELL.resolve())
            command += ["--host", f"{CLIENT_ADDRESS},{SERVER_ADDRESS}"]
        else:
            settings["oob_tcp_if_include"] = "lo"
            command = ["env", "FI_ADVERB_IFACE=lo", *command]
        for name, value in settings.items():
            command += ["--mca", name, value]
        # Two ranks have a core each. More share both.
        cpus = f"{run.cpus[0]},{run.cpus[1]}"
        pinned = f"$((OMPI_COMM_WORLD_RANK ? {run.cpus[1]} : {run.cpus[0]}))"
        ucx = "tcp,self" if self.on_two_hosts else "sm,self"
        program = [
            str(run.build / "bench" / "mpi_time"),
            self.test,
            str(self.size),
            str(self.steps),
        ]
        rank = f"UCX_TLS={ucx} exec taskset -c {cpus if self.ranks > 2 else pinned} "
        return [*command, "-np", str(self.ranks), "sh", "-c", rank + shlex.join(program)]

    def over(self, transport: str) -> Measure:
        def measure(run: Programs) -> float:
            command = self.command(run, transport)
            if self.on_two_hosts:
                command = [str(HOSTS), str(MTU), "0", "", shlex.join(command)]
            return float(json.loads(output_of(command).splitlines()[-1])[LATENCY])

        return measure


def job_rows(name: str, title: str, target: float | None, job: Job) -> Rows:
    def row(rival: str, bound: float | None) -> Row:
        each = beside(f"MPI, {title}", LATENCY, bound, job.over(OURS), rival, job.over(rival))
        return replace(each, depends_on_placement=job.ranks == 2 and not job.on_two_hosts)

    own = "btl tcp" if job.on_two_hosts else "vader"
    return {f"mpi-{name}": row(own, target), f"mpi-{name}-ucx": row("UCX", None)}


def cost_of(layer: str) -> Measure:
    def measure(run: Programs) -> float:
        command = ["env", "FI_PROVIDER=adverb", f"FI_PROVIDER_PATH={run.build / 'src' / 'fabric'}"]
        command += [str(run.build / "bench" / "provider_cost"), *map(str, run.cpus), layer]
        return float(json.loads(output_of(command))[LATENCY])

    return measure


MPI: Rows = {
    **job_rows("8", "8 B", 1.1, Job("pingpong", 8, 600_000)),
    **job_rows("4k", "4 KiB", 0.5, Job("pingpong", 4 * KIB, 100_000)),
    **job_rows("64k", "64 KiB", 0.5, Job("pingpong", 64 * KIB, 20_000)),
    **job_rows("1m", "1 MiB", 0.7, Job("pingpong", MIB, 2000)),
    **job_rows("4k-echo", "4 KiB, echoed", 0.5, Job("echo", 4 * KIB, 100_000)),
    **job_rows("64k-echo", "64 KiB, echoed", 0.5, Job("echo", 64 * KIB, 20_000)),
    **job_rows("1m-echo", "1 MiB, echoed", 0.7, Job("echo", MIB, 2000)),
    **job_rows("hosts-8", "8 B between hosts", 1.0, Job("pingpong", 8, 30_000, on_two_hosts=True)),
    **job_rows(
        "hosts-1m", "1 MiB between hosts", 1.0, Job("pingpong", MIB, 600, on_two_hosts=True)
    ),
    **job_rows("allreduce", "allreduce of 8 B, 8 ranks", 1.0, Job("allreduce", 8, 5000, 8)),
    **job_rows("alltoall", "alltoall of 1 KiB, 8 ranks", 1.0, Job("alltoall", KIB, 3000, 8)),
    "provider-cost": beside(
        "8 B through libfabric",
        LATENCY,
        1.25,
        cost_of("provider"),
        "the library",
        cost_of("library"),
    ),
}
