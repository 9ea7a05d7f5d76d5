import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest
from distributed import Security
from distributed.comm import CommClosedError, connect, listen

import wsimil.workers.cluster  # noqa: F401 - as a scheduler does


def test_a_broken_connection_leaves_the_others_whole():
    async def talk():
        keys, accepted = Security.temporary(), asyncio.Queue()
        async with listen("tls://127.0.0.1", accepted.put, **keys.get_listen_args("scheduler")) as listener:
            clients = [await connect(listener.contact_address, **keys.get_connection_args("client")) for _ in "ab"]
            broken, whole = await accepted.get(), await accepted.get()
            clients[0].abort()
            with pytest.raises(CommClosedError):
                for _ in range(100):
                    await broken.write("anyone there?")
            reading = asyncio.ensure_future(whole.read())
            await asyncio.sleep(0.05)  # so that it first finds nothing to read
            await clients[1].write("still here")
            assert await reading == "still here"
            whole.abort(), clients[1].abort()

    with ThreadPoolExecutor(1) as thread:  # playwright may have a loop running in this one
        thread.submit(asyncio.run, talk()).result()
