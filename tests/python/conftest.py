import os
import signal
import subprocess
import sys
import textwrap
from contextlib import ExitStack
from types import SimpleNamespace

import adverb
import pytest

os.environ["ADVERB_FABRIC"] = f"python-{os.getpid()}"


@pytest.fixture
def link():
    """Two blocking endpoints: `up` is the client's peer, and `down` the server's."""
    with adverb.open("127.0.0.1:0") as server, adverb.open() as client:
        up = client.connect(server.address)
        down = server.peer_event().peer
        yield SimpleNamespace(server=server, client=client, up=up, down=down)


class Child(subprocess.Popen):
    def line(self):
        return self.stdout.readline().strip()

    def freeze(self):
        self.send_signal(signal.SIGSTOP)
        os.waitpid(self.pid, os.WUNTRACED)

    def expect(self, output=""):
        assert (self.stdout.read().strip(), self.wait()) == (output, 0)


@pytest.fixture
def spawn():
    """Starts a program, with its two outputs in one pipe, and ends it with the test."""
    with ExitStack() as stack:

        def start(*command):
            pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
            child = stack.enter_context(Child(command, text=True, **pipes))
            stack.callback(child.kill)
            return child

        yield start


@pytest.fixture
def script(spawn):
    def start(code, *arguments):
        code = "import adverb, os, sys\n" + textwrap.dedent(code)
        return spawn(sys.executable, "-u", "-c", code, *arguments)

    return start
