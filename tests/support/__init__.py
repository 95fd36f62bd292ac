"""Servers and helpers that tests share. Every server is started here, on a free loopback port."""

import asyncio
import inspect
import os
import socket
import threading
import time
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from pathlib import Path

import pytest
import uvicorn


def missing(what):
    """Skip for want of a program or data. CI sets YADA_REQUIRE_ALL, and then nothing may be missing."""
    (pytest.fail if os.environ.get("YADA_REQUIRE_ALL") else pytest.skip)(f"needs {what}")


def real_data(name):
    """A file of outside test data, which is not part of this repository."""
    if not (folder := os.environ.get("YADA_REAL_DATA")):
        pytest.skip("needs YADA_REAL_DATA, a folder of real provider recordings and OpenAPI documents")
    return Path(folder, name)


_reservations = []


def free_port():
    """One that stays free: the system gives out only higher ones, and other test processes see its UDP twin taken."""
    for port in range(20_000, 32_768):
        with socket.socket() as probe, ExitStack() as unless_free, suppress(OSError):
            twin = unless_free.enter_context(socket.socket(type=socket.SOCK_DGRAM))
            twin.bind(("127.0.0.1", port))
            probe.bind(("127.0.0.1", port))
            _reservations.append(unless_free.pop_all())
            return port
    raise OSError("no port from 20000 to 32767 is free")


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(0.02)
    return value


async def eventually(condition, seconds=60):
    """`until` for async tests. The condition may be async."""
    deadline = time.monotonic() + seconds
    while True:
        value = condition()
        if value := await value if inspect.isawaitable(value) else value:
            return value
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        await asyncio.sleep(0.01)


def _server(app, port):
    config = uvicorn.Config(app, "127.0.0.1", port, log_level="warning", timeout_graceful_shutdown=1, log_config=None)
    config.timeout_keep_alive = 3600  # closing an idle connection races with the client's next request on it
    return uvicorn.Server(config)


def _url(server):
    return f"http://127.0.0.1:{server.servers[0].sockets[0].getsockname()[1]}"


@asynccontextmanager
async def serving(app, port=0):
    """Serve an ASGI app on this event loop, and yield its URL."""
    server = _server(app, port)
    task = asyncio.create_task(server.serve())
    try:
        await eventually(lambda: server.started or task.done())
        yield _url(server)
    finally:
        server.should_exit = True
        await task


@contextmanager
def serving_in_thread(app, port=0):
    """Serve an ASGI app on a thread of its own, and yield its URL."""
    server = _server(app, port)
    thread = threading.Thread(target=server.run, daemon=True)
    thread.start()
    try:
        until(lambda: server.started or not thread.is_alive())
        yield _url(server)
    finally:
        server.should_exit = True
        thread.join()
