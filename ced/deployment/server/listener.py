"""The listening socket, and uvicorn with limits on what a client can hold."""

import asyncio
import logging
import socket
from typing import Any

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol

from ced.errors import UserError
from ced.host import raise_open_files_limit

logger = logging.getLogger(__name__)

_SILENCE_SECONDS = 30
_SHUTDOWN_SECONDS = 60
_MAX_CONNECTIONS = 4096
# asyncio accepts up to uvicorn's `backlog` connections in each turn of its loop, and it takes four turns
# until one has made room by closing another. So that many files stay spare, and as many for the model.
_ACCEPTED_AT_ONCE = 16
_SPARE_FILES = 2 * 4 * _ACCEPTED_AT_ONCE


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, OverflowError, TypeError) as error:
        raise UserError(
            f"cannot listen on {host!r:.80}, port {port} ({error}). Change --host or --port."
        ) from None
    # asyncio sets TCP_NODELAY only on sockets that name their protocol. Without it, each answer on a
    # kept-alive connection waits 40 ms for the client's acknowledgement.
    return socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP, listener.detach())


def serve(app: ASGIApp, listener: socket.socket) -> None:
    """Answer until a signal comes, and then finish the requests that have arrived whole."""
    host, port = listener.getsockname()[:2]
    address = f"http://{f'[{host}]' if ':' in host else host}:{port}"
    logger.info("Serving at %s, and describing the routes at %s/docs", address, address)
    if host not in ("127.0.0.1", "::1"):
        logger.warning("Other hosts can reach this server, and it asks for no password.")
    Server(app).run([listener])


class Server(uvicorn.Server):
    def __init__(self, app: ASGIApp):
        room = max(1, min(_MAX_CONNECTIONS, raise_open_files_limit() - _SPARE_FILES))

        class Connection(_LimitedConnection):
            max_connections = room

        config = uvicorn.Config(
            app,
            http=Connection,
            ws="none",
            lifespan="off",
            log_level="warning",
            backlog=_ACCEPTED_AT_ONCE,
            timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
        )
        super().__init__(config)

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        for listener in sockets or ():
            listener.listen(socket.SOMAXCONN)  # `backlog` has also shortened the kernel's queue.


class _LimitedConnection(H11Protocol):
    """Closes a connection whose client keeps the server waiting.

    uvicorn times out only the pause after an answer. Its `limit_concurrency` closes no idle connection, and
    would let idle ones turn every request into a 503.
    """

    max_connections: int
    _silence: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._restart_timer()
        if len(self.connections) > self.max_connections:
            ours: Any = self.connections
            min(filter(_LimitedConnection._awaits_client, ours), key=lambda own: own._heard)._drop()

    def data_received(self, data: bytes) -> None:
        self._restart_timer()
        super().data_received(data)

    def on_response_complete(self) -> None:
        self._restart_timer()
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        if self._silence:
            self._silence.cancel()
        super().connection_lost(exc)

    def shutdown(self) -> None:
        if self.cycle and self.cycle.more_body and not self.cycle.response_complete:
            self._drop()
        else:
            super().shutdown()

    def _awaits_client(self) -> bool:
        """Whether the client has yet to send a whole request, or to read its answer."""
        cycle = self.cycle
        return not cycle or cycle.more_body or cycle.response_complete or self.flow.write_paused

    def _restart_timer(self) -> None:
        if self._silence:
            self._silence.cancel()
        self._heard = self.loop.time()
        self._silence = self.loop.call_later(_SILENCE_SECONDS, self._on_silence)

    def _on_silence(self) -> None:
        if self._awaits_client():
            self._drop()
        else:
            self._restart_timer()

    def _drop(self) -> None:
        self.connections.discard(self)  # At once, so that the next newcomer does not pick this one again.
        self.transport.abort()
