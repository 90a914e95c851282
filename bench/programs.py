"""Runs each measuring program once, and returns its figure in microseconds or per second."""

import csv
import json
import os
import shlex
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

TIME_LIMIT_SECONDS = 120
MIB = 1 << 20
TCP_LISTEN = "0A"
HOSTS = Path(__file__).with_name("hosts.sh")
SERVER_NETWORK, SERVER_ADDRESS, SERVER_PORT = "/run/netns/host2", "198.51.100.2", 7471
SERVER = f"{SERVER_ADDRESS}:{SERVER_PORT}"
CLIENT_ADDRESS = "198.51.100.1"
SKIPPED = 77
TESTS = {False: ("latency", "latency_us"), True: ("stream", "bytes_per_second")}  # by is_stream
MPI_SETTINGS = {
    "btl": "self",
    "pml": "ucx",
    "pml_ucx_tls": "any",
    "pml_ucx_devices": "any",
    "mpi_yield_when_idle": "0",
    "oob_tcp_if_include": "lo",
}


class MeasurementError(Exception):
    """A program failed, or printed no figure."""


class NoHosts(MeasurementError):
    """Network namespaces cannot be made here."""


def output_of(command: Sequence[str]) -> str:
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=TIME_LIMIT_SECONDS)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise MeasurementError(str(error)) from error
    if done.returncode == SKIPPED:
        raise NoHosts(done.stdout.strip())
    if done.returncode != 0:
        said = (done.stderr or done.stdout).strip()
        raise MeasurementError(f"{' '.join(command)}: status {done.returncode}: {said}")
    return done.stdout


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def is_listening(port: int) -> bool:
    """Asks the kernel: these servers would take a trial connection for their client."""
    for table in Path("/proc/net").glob("tcp*"):
        for line in table.read_text().splitlines()[1:]:
            _, local, _, state, *_ = line.split()
            if state == TCP_LISTEN and local.endswith(f":{port:04X}"):
                return True
    return False


@dataclass(frozen=True)
class Wire:
    """A veth pair between two network namespaces."""

    mtu: int
    loss_percent: int = 0

    def client_output(self, client: Sequence[str], server: Sequence[str] = ()) -> str:
        command = [str(HOSTS), str(self.mtu), str(self.loss_percent), shlex.join(client)]
        return output_of(command + ([str(SERVER_PORT), shlex.join(server)] if server else []))


@dataclass(frozen=True)
class Programs:
    build: Path
    ucx_perftest: str
    cpus: tuple[int, int]  # the client's, then the server's
    wire: Wire | None = None  # between them, if they are not on one host
    libfabric: str = ""  # a library to use in place of the system's

    def adverb_bench(self, field: str, *arguments: str) -> float:
        cpus = f"{self.cpus[0]},{self.cpus[1]}"
        command = [str(self.build / "adverb"), "bench", *arguments, "--cpus", cpus, "--json"]
        if self.wire:
            output = self.wire.client_output(
                [*command, "--connect", SERVER], [*command, "--listen", SERVER]
            )
        else:
            output = output_of(command)
        return float(json.loads(output)[field])

    def helper(self, name: str, field: str, *arguments: str, preload: str = "") -> float:
        command = ["env", f"LD_PRELOAD={preload}"] if preload else []
        command += [str(self.build / "bench" / name), *map(str, self.cpus), *arguments]
        output = self.wire.client_output(command) if self.wire else output_of(command)
        return float(json.loads(output)[field])

    def adverb_by_size(self, is_stream: bool, size: int, iterations: int) -> float:
        test, field = TESTS[is_stream]
        return self.adverb_bench(field, test, f"--size={size}", f"--iterations={iterations}")

    def ucx_by_size(self, is_stream: bool, size: int, iterations: int) -> float:
        if is_stream:
            return (
                self.ucx_rate(size, iterations) * size
                if size < MIB
                else self.ucx_bandwidth(size, iterations)
            )
        return self._ucx("tag_lat", size, iterations, "overall_lat")

    def libfabric_by_size(self, is_stream: bool, size: int, iterations: int) -> float:
        test, field = TESTS[is_stream]
        hosts = (CLIENT_ADDRESS, SERVER_NETWORK, SERVER_ADDRESS) if self.wire else ()
        arguments = test, str(size), str(iterations), *hosts
        return self.helper("fabric", field, *arguments, preload=self.libfabric)

    def udp_bandwidth(self, path_mtu: int) -> float:
        arguments = SERVER_NETWORK, SERVER_ADDRESS, str(path_mtu)
        return self.helper("udp_stream", "bytes_per_second", *arguments)

    def incast(self, field: str, senders: int) -> float:
        return self.helper("incast", field, SERVER_NETWORK, SERVER, str(senders))

    def ipoib(self, way: str) -> float:
        return float(output_of([str(HOSTS.with_name("ipoib.sh")), str(self.build / "adverb"), way]))

    def cache_line_latency(self) -> float:
        return self.helper("limits", "latency_us", "cache-line")

    def ucx_latency(self) -> float:
        return self._ucx("tag_lat", 8, 30_000 if self.wire else 1_000_000, "overall_lat")

    def ucx_rate(self, size: int, iterations: int) -> float:
        return self._ucx("tag_bw", size, iterations, "overall_mr")

    def ucx_bandwidth(self, size: int, iterations: int) -> float:
        return self._ucx("tag_bw", size, iterations, "overall_bw") * MIB  # its "MB"

    def stock_latency(self) -> float:
        return self._perftest("ib_send_lat", 8, 500_000, "latency")

    def stock_bandwidth(self) -> float:
        return self._perftest("ib_write_bw", MIB, 4000, "bandwidth") * MIB  # its "MB"

    def mpi_allreduce(self) -> float:
        """Open MPI over UCX. The ranks spin: only the device's own yielding shares the cores."""
        command = ["taskset", "-c", ",".join(map(str, self.cpus)), str(self.build / "adverb")]
        command += ["run", "--require-traffic", "--", "mpirun", "--allow-run-as-root", "-np", "4"]
        command += ["--oversubscribe", "--bind-to", "none", "-x", "UCX_TLS=rc_verbs,ud_verbs,self"]
        for name, value in MPI_SETTINGS.items():
            command += ["--mca", name, value]
        program = self.build / "tests" / "middleware" / "mpi_check"
        output = output_of([*command, str(program), "time-allreduce"])
        try:
            return float(output.split()[-2])
        except (LookupError, ValueError) as error:
            raise MeasurementError(f"mpi_check printed no time: {output}") from error

    def _ucx(self, test: str, size: int, iterations: int, column: str) -> float:
        command = [self.ucx_perftest, "-t", test, "-s", str(size), "-n", str(iterations)]
        command += ["-w", str(iterations // 10), "-f", "-v"]
        output = self._client_output(["env", f"UCX_TLS={'tcp' if self.wire else 'sm'}", *command])
        table = [line for line in output.splitlines() if "," in line and "UCX" not in line]
        try:
            return float(list(csv.DictReader(table))[-1][column])
        except (LookupError, ValueError) as error:
            raise MeasurementError(f"ucx_perftest printed no {column}: {output}") from error

    def _perftest(self, program: str, size: int, iterations: int, figure: str) -> float:
        command = [str(self.build / "adverb"), "run", "--", program, "-F", "-s", str(size)]
        command += ["-n", str(iterations), f"--output={figure}"]
        output = self._client_output(command)
        try:
            return float(output.split()[-1])
        except (LookupError, ValueError) as error:
            raise MeasurementError(f"{program} printed no {figure}: {output}") from error

    def _client_output(self, command: Sequence[str]) -> str:
        """For programs that serve on the port after -p, or call the host they are given."""
        port = SERVER_PORT if self.wire else free_port()
        client, server = (
            ["taskset", "-c", str(cpu), *command, "-p", str(port)] for cpu in self.cpus
        )
        if self.wire:
            return self.wire.client_output([*client, SERVER_ADDRESS], server)
        deadline = time.monotonic() + TIME_LIMIT_SECONDS
        with (
            tempfile.TemporaryFile("w+") as log,
            subprocess.Popen(server, stdout=log, stderr=log) as serving,
        ):
            try:
                while not is_listening(port):
                    if serving.poll() is not None or time.monotonic() > deadline:
                        log.seek(0)
                        raise MeasurementError(f"{' '.join(server)}: {log.read().strip()}")
                    time.sleep(0.005)
                return output_of([*client, "127.0.0.1"])
            finally:
                serving.kill()


Measure = Callable[[Programs], float]
