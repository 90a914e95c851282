"""Registered memory, put, get and atomics."""

import errno
import gc
import weakref

import adverb
import numpy as np
import pytest


@pytest.fixture(params=["registered", "allocated"])
def region(request, link):
    if request.param == "allocated":
        return link.server.allocate(1 << 20, write=True, atomic=True)
    return link.server.register(bytearray(1 << 20), write=True, atomic=True)


def test_put_and_get(link, region):
    data = np.random.default_rng(1).integers(256, size=500_000, dtype=np.uint8)
    link.up.put(region.key, 3, data)
    assert region.buffer[: 3 + len(data) + 1] == bytes(3) + data.tobytes() + bytes(1)
    head, rest = bytearray(3), np.zeros((1000, 501), np.uint8)
    link.up.get(region.key, 0, [head, rest[:, :500]])
    assert rest[:, :500].tobytes() == data.tobytes() and not rest[:, 500].any()


def test_batches(link, region):
    rows = np.arange(100 * 16, dtype=np.int32).reshape(100, 16)
    link.up.put_batch(region.key, ((1000 * i, row[::2]) for i, row in enumerate(rows)))
    got = np.zeros((100, 8), np.int32)
    link.up.get_batch(region.key, [(1000 * i, row) for i, row in enumerate(got[::-1])])
    assert (got[::-1] == rows[:, ::2]).all()
    link.up.get_batch(region.key, [])
    with pytest.raises(TypeError, match="an offset and a buffer"):
        link.up.put_batch(region.key, [(0, b"", b"")])
    with pytest.raises(BufferError, match="read-only"):
        link.up.get_batch(region.key, [(0, bytearray(1)), (1, b"x")])


def test_word_atomics(link, region):
    assert link.up.fetch_add(region.key, 8, -1) == 0
    assert link.up.compare_swap(region.key, 8, 0, 7) == 2**64 - 1
    assert link.up.compare_swap(region.key, 8, -1, 5) == 2**64 - 1
    assert np.frombuffer(region.buffer, np.uint64)[:3].tolist() == [0, 5, 0]


RESULTS = {  # of [6, 0] and the operand [3, 5]
    "read": [6, 0],
    "write": [3, 5],
    "compare_swap": [3, 0],
    "sum": [9, 5],
    "product": [18, 0],
    "min": [3, 0],
    " Max ": [6, 5],
    "logical_and": [1, 0],
    "logical_or": [1, 1],
    "logical_xor": [0, 1],
    "and": [2, 0],
    "or": [7, 5],
    "xor": [5, 5],
}


def test_array_atomics(link, region):
    for dtype in "bBhHiIlLqQfd":
        target = np.frombuffer(region.buffer, dtype, count=2)
        for op, result in list(RESULTS.items())[: -3 if dtype in "fd" else None]:
            target[:] = 6, 0
            expect = np.array([6, 1], dtype) if op == "compare_swap" else None
            old = link.up.atomic(region.key, 0, op, np.array([3, 5], dtype), expect=expect)
            assert (dtype, op, old.tolist(), target.tolist()) == (dtype, op, [6, 0], result)
        target[:] = 1
        link.up.atomic(region.key, 0, "min", np.array([-1]).astype(dtype))
        assert target[0] == (1 if dtype.isupper() else -1)


def test_bad_atomics(link, region):
    for dtype in "f2", "c8", np.dtype("i4").newbyteorder():
        with pytest.raises(TypeError, match="no atomics"):
            link.up.atomic(region.key, 0, "sum", np.ones(1, dtype))
    with pytest.raises(ValueError, match="choose from"):
        link.up.atomic(region.key, 0, "add", b"1")
    with pytest.raises(ValueError, match="differ"):
        link.up.atomic(region.key, 0, "compare_swap", b"12", expect=b"1")
    with pytest.raises(adverb.Error, match="256"):
        link.up.atomic(region.key, 0, "sum", bytes(257))


def test_a_key_grants_no_more_than_was_asked(link):
    with link.server.register(b"constant") as region:
        got = bytearray(8)
        link.up.get(region.key, 0, got)
        assert got == b"constant"
        with pytest.raises(PermissionError):
            link.up.put(region.key, 0, b"x")
        with pytest.raises(adverb.AccessDenied):
            link.up.fetch_add(region.key, 0, 1)
        with pytest.raises(adverb.Error) as caught:
            link.up.get(region.key, 1, got)
        assert caught.value.errno == errno.ERANGE
        with pytest.raises(ValueError, match="64 bytes"):
            link.up.get(region.key[1:], 0, got)
    with pytest.raises(adverb.AccessDenied):
        link.up.get(region.key, 0, got)
    region.release()


def test_what_cannot_be_registered(link):
    for buffer, words in (b"x", "read-only"), (np.ones(9)[::2], "contiguous"), ([], "empty"):
        with pytest.raises(BufferError, match=words):
            link.server.register(buffer, write=True)
    with pytest.raises(ValueError):
        link.server.allocate(0)
    with pytest.raises(adverb.Error):
        link.server.allocate(1 << 60)


def test_a_region_holds_its_buffer_until_the_close(link):
    data = np.arange(4)
    alive, key = weakref.ref(data), link.server.register(data).key
    del data
    gc.collect()
    link.up.get(key, 0, got := np.zeros(4, int))
    assert got.tolist() == [0, 1, 2, 3] and alive() is not None
    link.server.close()
    assert alive() is None


@pytest.mark.parametrize("ending", ["release", "close"])
def test_an_array_outlasts_the_allocation_under_it(link, ending):
    region = link.server.allocate(1 << 20, write=True)
    data = np.frombuffer(region.buffer, np.uint8)
    link.up.put(region.key, 5000, b"\7")
    region.release() if ending == "release" else link.server.close()
    del region
    data += 1
    assert data.sum() == len(data) + 7
