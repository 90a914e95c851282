"""Messages, peers and errors, in the blocking form."""

import array
import ctypes
import errno
import inspect
import mmap
import pickle
import random
import socket
from concurrent.futures import ThreadPoolExecutor

import adverb
import numpy as np
import pytest

LARGE = 1 << 20


@pytest.mark.parametrize("size", [0, 1, 1024, 1025, 70_000, LARGE + 1])
def test_any_size_arrives_whole(link, size):
    data, buffer = random.Random(size).randbytes(size), bytearray(size + 1)
    sends = [link.up.start_send(data, tag=tag) for tag in (2**64 - 1, 5)]
    assert link.server.recv() == adverb.Message(link.down, 2**64 - 1, data)
    assert link.server.recv_into(buffer) == adverb.Received(link.down, 5, size)
    assert buffer == data + b"\0"
    assert [send.wait() for send in sends] == [None, None]


def test_matching_by_tag_mask_and_peer(link):
    other = link.client.connect(link.server.address)
    other.send(b"other", tag=0x12)
    other.flush()
    for tag in 0x11, 0x12, 0x21, 0x22:
        link.up.send(bytes([tag]), tag=tag)
    assert link.down.recv(tag=0x12).data == b"\x12"
    assert link.server.recv(tag=0x20, ignore=0xF).tag == 0x21
    assert link.server.recv_into(bytearray(1), tag=0x02, ignore=0x20).tag == 0x22
    assert [link.server.recv().data for _ in range(2)] == [b"other", b"\x11"]


GRID = np.arange(24 * 50, dtype=np.int32).reshape(4, 6, 50)
VIEWS = {
    "columns": lambda a: a[:, 1:4],
    "reversed": lambda a: a[::-1, :, ::-3],
    "transposed": lambda a: a.T,
    "one row": lambda a: a[2:3, 1:2],
    "scalar": lambda a: a[1, 1, 1, ...],
    "empty": lambda a: a[:, :0],
}


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_strided_arrays_are_used_in_place(link, view):
    got, expected = np.zeros_like(GRID), np.zeros_like(GRID)
    view(expected)[...] = view(GRID)
    for _ in range(2):
        link.up.start_send(view(GRID))
    assert link.server.recv().data == view(GRID).tobytes()
    link.server.recv_into(view(got))
    assert (got == expected).all()


@pytest.mark.parametrize(
    "buffer",
    [
        array.array("d", [1.5]),
        (ctypes.c_int * 2)(1, 2),
        mmap.mmap(-1, 8),
        np.array(["2026-01-01"], dtype="datetime64[s]"),
        np.ones(1, dtype=[("Odd", "i8")]),
    ],
    ids=["array", "ctypes", "mmap", "dates", "record"],
)
def test_kinds_of_buffer(link, buffer):
    link.up.send([b"<", buffer, b">"])
    head, tail = bytearray(1), bytearray(1)
    assert link.server.recv_into((head, buffer, tail)).size == 10
    assert head + tail == b"<>"


@pytest.mark.parametrize(
    "buffer, error, words",
    [
        (b"12345678", BufferError, "read-only"),
        (np.broadcast_to(0, 4), BufferError, "read-only"),
        (np.empty((300, 300)).T, BufferError, "not contiguous"),
        (np.empty(1, dtype=object), TypeError, "Python objects"),
        (np.empty(1, dtype=[("when", "M8[s]"), ("what", "O")]), TypeError, "Python objects"),
        ("text", TypeError, "bytes-like"),
        ([bytearray(1), None], TypeError, "bytes-like"),
    ],
)
def test_a_bad_buffer_consumes_nothing(link, buffer, error, words):
    link.up.send(b"12345678")
    with pytest.raises(error, match=words):
        link.server.recv_into(buffer)
    assert link.server.recv().data == b"12345678"


@pytest.mark.parametrize(
    "options, error",
    [
        ({"tag": -1}, OverflowError),
        ({"tag": 2**64}, OverflowError),
        ({"tag": 1.0}, TypeError),
        ({"timeout": -1}, ValueError),
        ({"timeout": float("nan")}, ValueError),
        ({"timeout": "1"}, TypeError),
    ],
)
def test_a_bad_argument_sends_nothing(link, options, error):
    with pytest.raises(error):
        link.up.send(b"bad", **options)
    link.up.send(b"good", tag=np.uint8(3), timeout=float("inf"))
    assert link.server.recv().data == b"good"


@pytest.mark.parametrize("size", [9, LARGE])
def test_too_long(link, size):
    for data in bytes(size), bytes(size), b"next":
        link.up.start_send(data)
    with pytest.raises(adverb.TooLong, match=f"{size} bytes"):
        link.server.recv(max_size=8)
    with pytest.raises(adverb.TooLong, match=f"{size} bytes"):
        link.server.recv_into(bytearray(8))
    assert link.server.recv(max_size=4).data == b"next"


def test_timeouts_leave_nothing_posted(link):
    with pytest.raises(TimeoutError, match="no message") as caught:
        link.server.recv(timeout=0)
    with pytest.raises(adverb.TimedOut):
        link.server.recv_into(bytearray(4), timeout=0.001)
    with pytest.raises(adverb.TimedOut, match="did not take"):
        link.up.send(bytes(LARGE), timeout=0.001)
    link.up.send(b"late")
    link.up.flush()
    assert link.server.recv(timeout=0).data == b"late"
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (type(copy), copy.errno) == (adverb.TimedOut, errno.ETIMEDOUT)


def test_polling_with_a_zero_timeout_loses_and_reorders_nothing(link):
    messages = [bytes([i]) * (4 * LARGE if i % 2 else 1) for i in range(8)]
    sends, got = [link.up.start_send(data) for data in messages], []
    while len(got) < len(messages):
        try:
            got.append(link.server.recv(timeout=0).data)
        except TimeoutError:
            sends[-1].done()
    assert got == messages
    assert [send.wait() for send in sends] == [None] * 8


def test_a_synchronous_send_waits_for_its_receive(link):
    send = link.up.start_send(b"x", sync=True)
    link.up.send(b"y", tag=1)
    link.server.recv(tag=1)
    assert not send.done()
    link.server.recv()
    assert send.wait() is None and send.done()


def test_cancel_frees_the_buffer(link):
    buffer = bytearray(4)
    receive = link.down.start_recv_into(buffer)
    with pytest.raises(BufferError):
        buffer.clear()
    receive.cancel()
    buffer.clear()
    with pytest.raises(adverb.Cancelled):
        receive.wait()


def test_max_ops_counts_only_what_is_pending(link):
    with adverb.open(max_ops=4) as client:
        peer = client.connect(link.server.address)
        for _ in range(20):
            peer.start_send(b"", sync=True)
            link.server.recv().peer.send(b"")
            peer.recv()
        for _ in range(4):
            client.start_recv_into(bytearray(1))
        with pytest.raises(adverb.Error, match="max_ops"):
            client.recv()


def test_threads_share_an_endpoint(link):
    def size(i):
        return LARGE if i % 50 == 0 else i

    def echo(tag):
        for _ in range(200):
            link.down.send(link.server.recv(tag=tag).data, tag=tag)

    def ask(tag):
        for i in range(200):
            data = bytes([tag]) * size(i)
            link.up.send(data, tag=tag)
            assert link.up.recv(tag=tag).data == data

    with ThreadPoolExecutor(8) as pool:
        for job in [pool.submit(work, tag) for tag in range(4) for work in (echo, ask)]:
            job.result()


def test_a_sender_that_outruns_its_credit_waits():
    with adverb.open("127.0.0.1:0", max_held=4096) as server, adverb.open() as client:
        peer, sent = client.connect(server.address), 0
        with pytest.raises(TimeoutError):
            while True:
                peer.send(sent.to_bytes(1000), timeout=0.02)
                sent += 1
        with ThreadPoolExecutor() as pool:
            last = pool.submit(peer.send, b"last")
            assert [int.from_bytes(server.recv().data) for _ in range(sent)] == list(range(sent))
            assert (server.recv().data, last.result()) == (b"last", None)


def test_failing_to_open_or_connect(link):
    with pytest.raises(adverb.Error) as caught:
        adverb.open(link.server.address)
    assert caught.value.errno == errno.EADDRINUSE
    with pytest.raises(adverb.Error, match="nonsense"):
        adverb.open(tune="nonsense=1")
    with pytest.raises(adverb.Error, match="nonsense"):
        link.client.tune("nonsense=1")
    with pytest.raises(adverb.Error, match="port"):
        link.client.connect("127.0.0.1")
    with pytest.raises(adverb.Error, match="listen"):
        link.client.address
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = "%s:%d" % deaf.getsockname()
        with pytest.raises(ConnectionRefusedError, match=address):
            link.client.connect(address)
        with pytest.raises(adverb.TimedOut, match=address):
            link.client.connect(address, persist=True, timeout=0.01)


def test_info_and_counters(link):
    link.up.send(bytes(100))
    link.server.recv()
    info = link.up.info()
    assert (info.state, info.address) == (adverb.PeerState.UP, link.server.address)
    assert link.server.peers() == [link.down] and link.up not in {link.down}
    assert link.up.counters()["bytes_sent"] == link.server.counters()["bytes_received"] == 100


def test_a_disconnected_peer(link):
    receive = link.down.start_recv_into(bytearray(1))
    link.up.disconnect()
    assert link.server.peer_event() == adverb.PeerEvent(
        adverb.PeerState.DOWN, link.down, None, None
    )
    with pytest.raises(adverb.Disconnected):
        receive.wait()
    with pytest.raises(adverb.TimedOut, match="peer event"):
        link.server.peer_event(timeout=0)
    for call in link.down.recv, link.down.flush, lambda: link.down.send(b""):
        with pytest.raises(adverb.Disconnected):
            call()
    link.down.disconnect()
    assert link.server.peers() == []


@pytest.mark.parametrize("name", ["Endpoint", "Peer"])
def test_both_forms_have_the_same_calls(name):
    def calls(form):
        functions = inspect.getmembers(getattr(form, name), inspect.isfunction)
        return {n: inspect.signature(f) for n, f in functions if not n.startswith(("_", "start_"))}

    assert calls(adverb) == calls(adverb.aio)
