"""Closing, collection, signals, fork, exit, and peers that stop or die."""

import gc
import signal
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import adverb
import numpy as np
import pytest

LARGE = 1 << 20


def test_every_call_after_close_raises(link):
    key, peer, client = link.server.allocate(8).key, link.up, link.client
    pending = client.start_recv_into(bytearray(1))
    client.close()
    for call in (
        pending.wait,
        client.recv,
        client.peer_event,
        client.peers,
        client.counters,
        lambda: client.address,
        lambda: client.tune(""),
        lambda: client.connect(link.server.address),
        lambda: client.allocate(1),
        lambda: client.register(b"x"),
        peer.info,
        peer.flush,
        lambda: peer.send(b""),
        lambda: peer.get(key, 0, bytearray(1)),
    ):
        with pytest.raises(adverb.Closed, match="closed"):
            call()
    peer.disconnect()


def test_closing_under_busy_threads(link):
    rounds = threading.Semaphore(0)

    def repeat(call):
        with pytest.raises((adverb.Closed, adverb.Disconnected)):
            while True:
                call()
                rounds.release()

    calls = [
        lambda: link.up.send(bytes(LARGE)),
        link.server.recv,
        lambda: link.server.recv_into(bytearray(LARGE)),
        lambda: link.server.recv(tag=99),
        lambda: link.server.allocate(4096).release(),
    ]
    with ThreadPoolExecutor(len(calls)) as pool:
        jobs = [pool.submit(repeat, call) for call in calls]
        for _ in range(50):
            rounds.acquire()
        link.server.close()
        for job in jobs:
            job.result()


def test_a_buffer_lives_until_its_endpoint_is_collected(link):
    client, data = adverb.open(), np.arange(LARGE)
    alive, peer = weakref.ref(data), client.connect(link.server.address)
    peer.start_send(data)
    peer.start_send(data)
    del data, client
    gc.collect()
    assert link.server.recv().data == np.arange(LARGE).tobytes() and alive() is not None
    del peer
    assert alive() is None


def test_a_finalizer_may_close_the_endpoint_that_runs_it(link):
    data = np.arange(LARGE)
    weakref.finalize(data, link.client.close)
    link.up.start_send(data)
    del data
    link.server.recv()
    with pytest.raises(adverb.Closed):
        link.client.recv()


def test_operations_leak_nothing(link):
    def work():
        for _ in range(100):
            link.up.start_send([b"a", np.ones((2, 2))[:, 0]])
            link.server.recv()
            link.up.start_send(bytes(100_000))
            link.server.recv()
            link.up.get_batch(key, [(0, bytearray(1)), (1, bytearray(1))])
            with pytest.raises(TimeoutError):
                link.server.recv_into(bytearray(1), timeout=0)
        gc.collect()
        sys._clear_type_cache()  # it keeps the names that were looked up
        return sys.getallocatedblocks()

    key = link.server.allocate(8).key
    before = work()
    assert work() - before < 50


WAITS = {
    "recv": "ep.recv()",
    "send": "peer.send(bytes(1 << 20), tag=1)",
    "behind a thread": "threading.Thread(target=ep.recv, args=(), kwargs={'tag': 9}, daemon=True)"
    ".start(); ep.recv()",
    "asyncio": "asyncio.run(wait())",
}


@pytest.mark.parametrize("wait", WAITS.values(), ids=WAITS)
def test_ctrl_c(link, script, wait):
    child = script(
        f"""
        import asyncio, signal, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)
        async def wait():
            async with adverb.aio.open() as ep:
                await ep.recv()
        ep = adverb.open()
        peer = ep.connect(sys.argv[1])
        try:
            threading.Timer(0.02, os.kill, (os.getpid(), signal.SIGINT)).start()
            {wait}
        except KeyboardInterrupt:
            peer.send(b"interrupted")
            print(ep.recv().data.decode())
        """,
        link.server.address,
    )
    link.server.recv(tag=0).peer.send(b"goes on")
    child.expect("goes on")


def test_a_signal_handler_may_use_the_endpoint(link):
    previous = signal.signal(signal.SIGALRM, lambda *_: link.down.send(link.server.recv().data))
    link.up.send(b"echo")
    signal.setitimer(signal.ITIMER_REAL, 0.01)
    assert link.up.recv().data == b"echo"
    signal.signal(signal.SIGALRM, previous)


def test_a_child_of_fork_opens_its_own(link, script):
    child = script(
        """
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        ep = adverb.open()
        peer, region = ep.connect(sys.argv[1]), ep.allocate(8)
        pending = ep.start_recv_into(bytearray(1))
        if os.fork() == 0:
            for call in ep.recv, peer.flush, pending.wait, pending.cancel, pending.done, ep.peers:
                try:
                    call()
                except adverb.Closed as error:
                    print(error.strerror.split()[-1], end=" ")
            print(region.buffer[0])
            region.release()
            ep.close()
            adverb.open().connect(sys.argv[1]).send(b"child")
            sys.exit()
        assert os.wait()[1] == 0
        peer.send(b"parent")
        """,
        link.server.address,
    )
    child.expect("fork " * 6 + "0")
    assert {link.server.recv().data for _ in range(2)} == {b"child", b"parent"}


def test_exit_delivers_what_was_sent(link, script):
    child = script(
        """
        import threading
        ep = adverb.open()
        threading.Thread(target=ep.recv, daemon=True).start()
        peer = ep.connect(sys.argv[1])
        for i in range(2000):
            peer.send(bytes(1000), tag=i)
        """,
        link.server.address,
    )
    child.expect()
    assert [link.server.recv().tag for _ in range(2000)] == list(range(2000))
    assert [link.server.peer_event().error for _ in range(2)] == [None, None]


SERVER = """
    ep = adverb.open("127.0.0.1:0", device="tcp")
    print(ep.address)
    peer = ep.recv().peer
    peer.start_send(bytes(64 << 20), tag=1)
    peer.send(b"offered", tag=2)
    input()
    """


@pytest.fixture
def frozen(script):
    """A peer that has offered a large message with tag 1, and has then been stopped."""
    child = script(SERVER)
    with adverb.open("127.0.0.1:0", device="tcp") as endpoint:
        peer = endpoint.connect(child.line())
        peer.send(b"")
        peer.recv(tag=2)
        child.freeze()
        yield endpoint, peer, child
        child.kill()


def test_a_receive_that_timed_out_leaves_its_transfer_to_the_next(frozen):
    endpoint, peer, child = frozen
    for _ in range(2):
        with pytest.raises(TimeoutError):
            endpoint.recv(timeout=0.005)
    child.send_signal(signal.SIGCONT)
    assert peer.recv_into(np.ones(64 << 20, np.uint8)).size == 64 << 20


def test_a_sender_that_dies_fails_no_receive_from_anyone(frozen):
    endpoint, peer, child = frozen
    with pytest.raises(TimeoutError):
        endpoint.recv(timeout=0)
    with ThreadPoolExecutor() as pool, adverb.open(device="tcp") as other:
        receive = pool.submit(endpoint.recv)
        child.kill()
        while (event := endpoint.peer_event()).state is not adverb.PeerState.DOWN:
            pass
        other.connect(endpoint.address).send(b"from another")
        assert receive.result().data == b"from another"
    assert event.peer == peer and isinstance(event.error, adverb.Error)


def test_close_says_when_a_message_may_be_lost(frozen):
    endpoint, peer, _ = frozen
    peer.send(b"unconfirmed")
    with pytest.raises(adverb.Error, match="lost"):
        endpoint.close(linger=0.01)


def test_a_signal_interrupts_a_lingering_close(frozen):
    endpoint, peer, _ = frozen
    peer.send(b"unconfirmed")
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        endpoint.close(linger=None)
    signal.signal(signal.SIGALRM, previous)
