"""Answers the health probes on a Unix socket, which no listener's port, TLS or limits affect."""

import asyncio
from contextlib import AsyncExitStack, closing, suppress

from broker.node import Node
from protocols.http.probes import plain_answer, plain_probe
from triwire._server.keys import SetupError


async def open_health_socket(path: str, node: Node, running: AsyncExitStack) -> None:
    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError, EOFError, asyncio.LimitOverrunError):
            async with asyncio.timeout(node.settings.login_timeout_ms / 1000):
                asked = plain_probe(await reader.readuntil(b"\r\n\r\n"))
            if asked is not None:
                writer.write(plain_answer(node, asked[0]))

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        # Given the coroutine itself, Python 3.11 logs a traceback when a stop cancels it.
        task = asyncio.create_task(answer(reader, writer))
        answering.add(task)
        task.add_done_callback(answering.discard)

    answering: set[asyncio.Task[None]] = set()
    try:
        server = await asyncio.start_unix_server(accept, path)
    except OSError as error:
        reason = error.strerror or error
        raise SetupError(f"cannot listen on {path}: {reason}; change health_socket_file") from None
    running.callback(server.close)
