"""The asyncio form, and above all what cancelling does."""

import asyncio
import functools
import gc
import random
import socket
import weakref

import adverb
import numpy as np
import pytest

LARGE = 1 << 20


def linked(test):
    """Runs the coroutine with a server and a client's peer."""

    async def main(**parameters):
        async with adverb.aio.open("127.0.0.1:0") as server, adverb.aio.open() as client:
            await test(server, await client.connect(server.address), **parameters)

    def run(**parameters):
        asyncio.run(main(**parameters))

    return functools.update_wrapper(run, functools.partial(test, None, None))


async def started(coroutine):
    task = asyncio.create_task(coroutine)
    await asyncio.sleep(0)
    return task


async def cancelled(task):
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task


@linked
async def test_every_call(server, peer):
    down = (await server.peer_event()).peer
    await asyncio.gather(peer.send(bytes(LARGE), tag=1), down.recv(tag=1))
    await down.send(b"reply", tag=2)
    await down.flush()
    assert await peer.recv_into(bytearray(9)) == adverb.Received(peer, 2, 5)
    key, got = server.allocate(32, write=True, atomic=True).key, np.zeros(4, np.uint64)
    await peer.put(key, 0, np.uint64(1))
    await peer.put_batch(key, [(8, np.uint64(2))])
    assert await peer.fetch_add(key, 0, 10) == 1
    assert await peer.compare_swap(key, 8, 2, 12) == 2
    assert (await peer.atomic(key, 16, "sum", np.array([13, 14]))).tolist() == [0, 0]
    await peer.get(key, 0, got[:2])
    await peer.get_batch(key, [(16, got[2:])])
    assert got.tolist() == [11, 12, 13, 14]


@linked
async def test_timeouts(server, peer):
    with pytest.raises(adverb.TimedOut, match="no message"):
        await server.recv(timeout=0.001)
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(server.recv_into(bytearray(1)), 0.001)
    with pytest.raises(ValueError):
        await peer.send(b"bad", timeout=-1)
    await peer.send(b"late")
    assert (await server.recv()).data == b"late"


@linked
async def test_a_sleeping_loop_is_woken(server, peer):
    receive = await started(server.recv())
    with adverb.open() as client:
        send = (await asyncio.to_thread(client.connect, server.address)).send
        await asyncio.sleep(0.01)
        asyncio.get_running_loop().call_later(0.01, send, b"wake")
        assert (await receive).data == b"wake"


@pytest.mark.parametrize("into", [False, True])
@pytest.mark.parametrize("heir_waits", [False, True])
@linked
async def test_a_task_cancelled_as_its_message_arrives(server, peer, into, heir_waits):
    """The loop does not run between the arrival and the cancel."""
    victim = await started(server.recv_into(bytearray(8)) if into else server.recv())
    heir = await started(server.recv()) if heir_waits else server.recv()
    with adverb.open() as client:
        sender = client.connect(server.address)
        sender.send(b"precious", tag=3)
        sender.flush()
        await cancelled(victim)
        message = await heir
    assert (message.tag, message.data) == (3, b"precious")


@pytest.mark.parametrize("seed", range(3))
@linked
async def test_random_cancelling_loses_and_reorders_nothing(server, peer, seed):
    rng = random.Random(seed)
    messages = [rng.randbytes(1) * rng.choice([0, 8, 2000, 300_000]) for _ in range(300)]

    async def send():
        for tag, data in enumerate(messages):
            await peer.send(data, tag=tag)
            await asyncio.sleep(0)

    async def recv_into():
        got = await server.recv_into(buffer := bytearray(2000))
        return adverb.Message(got.peer, got.tag, buffer[: got.size])

    sender, got = asyncio.create_task(send()), []
    while len(got) < len(messages):
        into = len(messages[len(got)]) <= 2000 and rng.random() < 0.5
        task = asyncio.create_task(recv_into() if into else server.recv())
        for _ in range(rng.randrange(4)):
            await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task])
        if not task.cancelled():
            assert task.result().tag == len(got)
            got.append(task.result().data)
    await sender
    assert got == messages


@linked
async def test_a_cancelled_send_lets_go_of_its_buffer(server, peer):
    data = np.ones(LARGE)
    alive, send = weakref.ref(data), await started(peer.send(data))
    del data
    assert alive() is not None
    await cancelled(send)
    del send
    await asyncio.sleep(0)
    gc.collect()
    assert alive() is None
    await peer.send(b"next")
    assert (await server.recv()).data == b"next"


@linked
async def test_a_cancelled_connect_leaves_no_connection(server, peer):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        connect = await started(server.connect("%s:%d" % mute.getsockname()))
        with (await asyncio.to_thread(mute.accept))[0]:
            await cancelled(connect)
            states = [(await server.peer_event()).state for _ in range(2)]
    assert states == [adverb.PeerState.UP, adverb.PeerState.DOWN] and len(server.peers()) == 1


@linked
async def test_calls_that_never_wait_let_other_tasks_run(server, peer):
    other, sent = asyncio.create_task(server.recv()), 0
    while not other.done():
        await peer.send(b"")
        sent += 1
    assert sent < 1000


@linked
async def test_closing_wakes_the_tasks_that_wait(server, peer):
    await server.peer_event()
    calls = server.recv(), server.recv_into(bytearray(1)), server.peer_event()
    tasks = [await started(call) for call in calls]
    await server.close()
    for waiting in *tasks, server.recv():
        with pytest.raises(adverb.Closed):
            await waiting


@linked
async def test_a_collected_endpoint_is_closed(server, peer):
    await server.peer_event()
    client = await adverb.aio.open()
    await (await client.connect(server.address)).send(b"parting")
    del client
    came, went = await server.peer_event(), await server.peer_event()
    assert (went.peer, went.state, went.error) == (came.peer, adverb.PeerState.DOWN, None)
    assert (await server.recv()).data == b"parting"


@linked
async def test_another_loop_is_refused(server, peer):
    with pytest.raises(RuntimeError, match="another event loop"):
        await asyncio.to_thread(asyncio.run, server.recv())
    with pytest.raises(RuntimeError, match="no running event loop"):
        await asyncio.to_thread(adverb.aio.open)


def test_a_call_over_max_ops_leaves_the_descriptor_armed():
    async def main():
        async with adverb.aio.open("127.0.0.1:0", max_ops=2) as server:
            with adverb.open() as client:
                peer = await asyncio.to_thread(client.connect, server.address)
                receives = [await started(server.recv()) for _ in range(2)]
                while server._driver._scheduled:  # until the loop sleeps on the descriptor
                    await asyncio.sleep(0)
                with pytest.raises(adverb.Error, match="max_ops"):
                    await server.recv()
                assert server._driver._scheduled or server._core.is_armed()
                peer.send(b"1")
                peer.send(b"2")
                done, _ = await asyncio.wait(receives, timeout=5)
                assert sorted(task.result().data for task in done) == [b"1", b"2"]

    asyncio.run(main())
