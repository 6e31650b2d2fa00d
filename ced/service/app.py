"""The routes of `ced serve`."""

import logging
import socket
from typing import Any, Self

import uvicorn
from fastapi import FastAPI, HTTPException, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ConfigDict, Field, model_validator
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ced.errors import UserError
from ced.service.batching import Batcher, Detector, QueueFull

logger = logging.getLogger(__name__)


class Query(BaseModel):
    """Give either `text` or `texts`."""

    model_config = ConfigDict(
        extra="forbid", strict=True, json_schema_extra={"examples": [{"text": "Steam scalded the cook."}]}
    )

    text: str | None = None
    texts: list[str] | None = None
    threshold: float | None = Field(None, ge=0, le=1, description="The least score of an event.")

    @model_validator(mode="after")
    def _has_one_of_the_two(self) -> Self:
        if (self.text is None) == (self.texts is None):
            raise ValueError("give either 'text' or 'texts'")
        "".join([self.text or "", *(self.texts or ())]).encode()  # JSON can spell half a character.
        return self


class Event(BaseModel):
    type: str
    trigger: str
    start: int = Field(description="Counts Unicode characters of `text`, from 0.")
    end: int = Field(description="Exclusive.")
    score: float


class Document(BaseModel):
    text: str
    events: list[Event]


class Health(BaseModel):
    status: str
    types: list[str]
    waiting: int = Field(description="The requests in the queue.")


def new_app(detector: Detector, max_bytes: int, max_queue: int) -> FastAPI:
    app, batcher = (
        FastAPI(title="ced", summary="Finds events in text.", redoc_url=None),
        Batcher(detector, max_queue),
    )
    app.add_middleware(_SizeLimit, max_bytes=max_bytes)
    refusals: dict[int | str, dict[str, Any]] = {
        413: {"description": f"The body has over {max_bytes:,} bytes."},
        503: {"description": f"{max_queue:,} requests are waiting already."},
    }

    @app.post("/predict", responses=refusals)
    async def predict(query: Query) -> Document | list[Document]:
        """The events of one `text`, or a list with those of each of the `texts`."""
        try:
            found = await batcher.predict(
                query.texts if query.texts is not None else [query.text or ""], query.threshold
            )
        except QueueFull:
            raise HTTPException(503, "The queue is full. Try again soon.", {"Retry-After": "1"}) from None
        documents = list(map(Document.model_validate, found))
        return documents[0] if query.texts is None else documents

    @app.get("/health")
    async def health() -> Health:
        return Health(status="ok", types=detector.types, waiting=batcher.waiting)

    @app.exception_handler(RequestValidationError)
    async def refuse(_: Request, error: RequestValidationError) -> JSONResponse:
        """FastAPI's own answer repeats the input, and fails on one that JSON cannot hold, such as NaN."""
        faults = [
            {
                "loc": [ascii(part).strip("'")[:60] for part in fault["loc"]],
                "msg": fault["msg"],
                "type": fault["type"],
            }
            for fault in error.errors()[:10]
        ]
        if isinstance(error.body, bytes):  # As from `curl -d` without -H.
            faults[0]["msg"] = "Send JSON, with the header Content-Type: application/json"
        return JSONResponse({"detail": faults}, 422)

    return app


class _SizeLimit:
    """Refuses a large body before it is read, or else as soon as too much of it has come."""

    def __init__(self, app: ASGIApp, max_bytes: int):
        self._app, self._max_bytes = app, max_bytes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        declared, received = int(dict(scope.get("headers", ())).get(b"content-length", 0)), 0

        async def receive_within_limit() -> Message:
            nonlocal received
            if declared <= self._max_bytes:
                received += len((message := await receive()).get("body", b""))
                if received <= self._max_bytes:
                    return message
            raise HTTPException(413, f"The body has over {self._max_bytes:,} bytes. Send less at a time.")

        await self._app(scope, receive_within_limit, send)


def listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError, TypeError) as error:
        raise UserError(
            f"cannot listen on {host!r:.80}, port {port} ({error}). Change --host or --port."
        ) from None


def serve(app: FastAPI, listener: socket.socket) -> None:
    """Until a signal comes. The requests that are in the queue by then are still answered."""
    host, port = listener.getsockname()[:2]
    address = f"http://{f'[{host}]' if ':' in host else host}:{port}"
    logger.info("Serving at %s, and describing the routes at %s/docs", address, address)
    if host not in ("127.0.0.1", "::1"):
        logger.warning("Other hosts can reach this server, and it asks for no password.")
    uvicorn.Server(uvicorn.Config(app, log_level="warning", lifespan="off")).run([listener])
