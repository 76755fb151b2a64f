"""A TCP relay on loopback that can be cut, and that spreads connections as a load balancer does."""

import asyncio
import random
import socket
import threading
from contextlib import suppress


class Relay:
    """Passes each connection to one of `ports` that listens."""

    def __init__(self, *ports):
        self._ports = ports
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._flowing = asyncio.Event()
        self._flowing.set()
        self._closing = asyncio.Event()
        self._connections = set()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_until_complete, args=[self._serve()])

    def cut(self):
        """Nothing passes, and neither side is told."""
        self._loop.call_soon_threadsafe(self._flowing.clear)

    def restore(self):
        """What was held up is delivered late."""
        self._loop.call_soon_threadsafe(self._flowing.set)

    def reset(self):
        """Open connections are broken, and what was held up is lost."""
        self._loop.call_soon_threadsafe(self._drop_all)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._closing.set)
        self._thread.join()
        self._loop.close()

    async def _serve(self):
        server = await asyncio.start_server(self._accept, sock=self._listener)
        await self._closing.wait()
        server.close()
        self._drop_all()
        await asyncio.gather(*self._connections, return_exceptions=True)

    def _drop_all(self):
        for connection in self._connections:
            connection.cancel()

    def _accept(self, reader, writer):
        self._connections.add(connection := asyncio.create_task(self._carry(reader, writer)))
        connection.add_done_callback(self._connections.discard)
        connection.add_done_callback(lambda _: writer.close())

    async def _carry(self, reader, writer):
        await self._flowing.wait()
        for port in random.sample(self._ports, len(self._ports)):
            try:
                answers, onward = await asyncio.open_connection("127.0.0.1", port)
            except OSError:
                continue
            await asyncio.gather(self._pump(reader, onward), self._pump(answers, writer))
            return

    async def _pump(self, reader, writer):
        try:
            with suppress(OSError):
                while data := await reader.read(1 << 16):
                    await self._flowing.wait()
                    writer.write(data)
                    await writer.drain()
            await self._flowing.wait()
        finally:
            writer.close()
