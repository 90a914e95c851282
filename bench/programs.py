"""Runs each measuring program once, and returns its figure in microseconds or per second."""

import json
import shlex
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

TIME_LIMIT_SECONDS = 120
MIB = 1 << 20
TCP_LISTEN = "0A"
HOSTS = Path(__file__).with_name("hosts.sh")
SERVER_NETWORK, SERVER_ADDRESS, SERVER_PORT = "/run/netns/host2", "198.51.100.2", 7471
CLIENT_NETWORK = "/run/netns/host1"
SOFTWARE_DEVICE = "adverb0"
RUN_MILLISECONDS = 300
SERVER = f"{SERVER_ADDRESS}:{SERVER_PORT}"
CLIENT_ADDRESS = "198.51.100.1"
SKIPPED = 77
LATENCY, RATE, BYTES = "latency_us", "messages_per_second", "bytes_per_second"  # JSON fields
MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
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
    """What joins two network namespaces: a veth pair or, with a delay, bench/long_path.c."""

    mtu: int
    loss_percent: int = 0
    delay_us: int = 0  # each way
    jitter_us: int = 0


@dataclass(frozen=True)
class Work:
    """A test that both `adverb bench` and its twin on UCX can run."""

    test: str
    size: int = 0  # "mixed" has sizes of its own
    is_fresh: bool = False
    milliseconds: int = RUN_MILLISECONDS


@dataclass(frozen=True)
class Programs:
    build: Path
    ucx_perftest: str
    cpus: tuple[int, int]  # the client's, then the server's
    wire: Wire | None = None  # between them, if they are not on one host
    libfabric: str = ""  # a library to use in place of the system's
    device: str = ""  # for ADVERB_DEVICE, if the library is not to choose

    def adverb(self, field: str, work: Work, *options: str) -> float:
        command = [*self._settings(), str(self.build / "adverb"), "bench", work.test, *options]
        command += [f"--size={work.size}"] if work.size else []
        command += ["--fresh"] if work.is_fresh else []
        command += [f"--duration={work.milliseconds}ms", "--json"]
        command += [f"--cpus={self.cpus[0]},{self.cpus[1]}"]
        if self.wire:
            output = self._output([*command, "--connect", SERVER], [*command, "--listen", SERVER])
        else:
            output = self._output(command)
        return float(json.loads(output)[field])

    def ucx(self, field: str, work: Work) -> float:
        arguments = [work.test, str(work.size), "fresh" if work.is_fresh else "plain"]
        arguments += [str(work.milliseconds), *([SERVER_NETWORK] if self.wire else [])]
        return float(self._figures("ucx", arguments, self._ucx_settings())[field])

    def ucx_version(self) -> str:
        arguments = ["latency", "1", "plain", "1"]
        return str(self._figures("ucx", arguments, self._ucx_settings())["version"])

    def helper(self, name: str, field: str, *arguments: str, preload: str = "") -> float:
        return float(self._figures(name, arguments, [f"LD_PRELOAD={preload}"])[field])

    def iperf3_bandwidth(self) -> float:
        """One stream. On a long path its first second, with slow start, is left out."""
        client, server = (
            ["taskset", "-c", str(cpu), "iperf3", "-p", str(SERVER_PORT)] for cpu in self.cpus
        )
        client += ["-c", SERVER_ADDRESS, "--json", "--time=1"]
        client += ["--omit=1"] if self.wire and self.wire.delay_us else []
        output = self._output(client, [*server, "--server", "--one-off"])
        return float(json.loads(output)["end"]["sum_received"]["bits_per_second"]) / 8

    def alltoall_round(self, ranks: int) -> float:
        rounds = 500
        command = [*self._settings(), "taskset", "-c", ",".join(map(str, self.cpus))]
        command += [*MPIRUN, "-np", str(ranks), "--mca", "oob_tcp_if_include", "lo"]
        command += [str(self.build / "adverb"), "bench", "alltoall", f"--iterations={rounds}"]
        return float(json.loads(output_of([*command, "--json"]))["seconds"]) / rounds * 1e6

    def libfabric_figure(self, field: str, work: Work) -> float:
        """It takes a count, which comes from a rough idea of what a message costs."""
        overhead, bandwidth = (5e-6, 2e9) if self.wire else (2e-7, 5e9)
        cost = (overhead + work.size / bandwidth) * (1 if work.test == "stream" else 4)
        iterations = max(round(work.milliseconds / 1000 / cost), 3)
        hosts = (CLIENT_ADDRESS, SERVER_NETWORK, SERVER_ADDRESS) if self.wire else ()
        arguments = work.test, str(work.size), str(iterations), *hosts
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

    def stock_latency(self) -> float:
        return self._perftest("ib_send_lat", 8, 500_000, "latency")

    def stock_bandwidth(self) -> float:
        return self._perftest("ib_write_bw", MIB, 4000, "bandwidth") * MIB  # its "MB"

    def mpi_allreduce(self) -> float:
        """Open MPI over UCX. The ranks spin: only the device's own yielding shares the cores."""
        command = ["taskset", "-c", ",".join(map(str, self.cpus)), str(self.build / "adverb")]
        command += ["run", "--require-traffic", "--", *MPIRUN, "-np", "4"]
        command += ["-x", "UCX_TLS=rc_verbs,ud_verbs,self"]
        for name, value in MPI_SETTINGS.items():
            command += ["--mca", name, value]
        program = self.build / "tests" / "middleware" / "mpi_check"
        output = output_of([*command, str(program), "time-allreduce"])
        try:
            return float(output.split()[-2])
        except (LookupError, ValueError) as error:
            raise MeasurementError(f"mpi_check printed no time: {output}") from error

    def _settings(self) -> list[str]:
        return ["env", f"ADVERB_DEVICE={self.device}"]

    def _ucx_settings(self) -> list[str]:
        """The twin loads the UCX that lies beside `ucx_perftest`."""
        program = Path(shutil.which(self.ucx_perftest) or self.ucx_perftest).resolve()
        transports = ["UCX_TLS=tcp", "UCX_NET_DEVICES=wire"] if self.wire else ["UCX_TLS=sm"]
        return [f"LD_LIBRARY_PATH={program.parent.parent / 'lib'}", *transports]

    def _figures(self, name: str, arguments: Sequence[str], settings: Sequence[str]) -> Any:
        """UCX writes its warnings to standard output too."""
        program = [str(self.build / "bench" / name), *map(str, self.cpus), *arguments]
        output = self._output([*self._settings(), *settings, *program])
        for line in output.splitlines():
            if line.startswith("{"):
                return json.loads(line)
        raise MeasurementError(f"{name} printed no figures: {output}")

    def _output(self, client: Sequence[str], server: Sequence[str] = ()) -> str:
        if not (wire := self.wire):
            return output_of(client)
        relay = [str(self.build / "bench" / "long_path"), CLIENT_NETWORK, SERVER_NETWORK]
        relay += [str(wire.delay_us), str(wire.jitter_us)]
        command = [str(HOSTS), str(wire.mtu), str(wire.loss_percent)]
        command += [shlex.join(relay) if wire.delay_us else "", shlex.join(client)]
        return output_of(command + ([str(SERVER_PORT), shlex.join(server)] if server else []))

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
        port = free_port()
        client, server = (
            ["taskset", "-c", str(cpu), *command, "-p", str(port)] for cpu in self.cpus
        )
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
