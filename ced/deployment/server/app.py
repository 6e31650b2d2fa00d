"""The routes of `ced serve`, with a page at /docs that loads nothing from another host."""

import asyncio
from collections.abc import Iterator
from html import escape
from importlib.resources import files
from json import dumps
from string import Template
from typing import Any, Self

from fastapi import FastAPI, HTTPException, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse
from pydantic import BaseModel, ConfigDict, Field, model_validator
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ced.deployment.predict.classifier import Classifier
from ced.deployment.predict.documents import text_document
from ced.deployment.server.batching import Batcher, PendingRequest, QueueFull
from ced.errors import UserError
from ced.files import Json


class Query(BaseModel):
    """Give either `text` or `texts`."""

    model_config = ConfigDict(
        extra="forbid", strict=True, json_schema_extra={"examples": [{"text": "Steam scalded the cook."}]}
    )

    text: str | None = None
    texts: list[str] | None = None
    threshold: float | None = Field(None, ge=0, le=1, description="The least score of an event.")
    paragraphs: bool = Field(
        False, description="Whether lines are hard-wrapped, so that a sentence may go on in the next line."
    )

    @model_validator(mode="after")
    def _has_one_of_the_two(self) -> Self:
        if (self.text is None) == (self.texts is None):
            raise ValueError("give either 'text' or 'texts'")
        try:
            for text in self.texts or [self.text or ""]:
                text_document(text)
        except UserError as error:
            raise ValueError(str(error)) from None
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


def new_app(classifier: Classifier, max_bytes: int, max_queue: int) -> FastAPI:
    # FastAPI's own pages load their scripts from the internet.
    app = FastAPI(title="ced", summary="Finds events in text.", docs_url=None, redoc_url=None)
    batcher = Batcher(classifier, max_queue)
    app.add_middleware(_SizeLimit, max_bytes=max_bytes)
    refusals: dict[int | str, dict[str, Any]] = {
        413: {"description": f"The body has over {max_bytes:,} bytes."},
        503: {"description": f"{max_queue:,} requests are waiting already, or the server is shutting down."},
    }

    @app.post("/predict", response_model=Document | list[Document], responses=refusals)
    async def predict(query: Query, request: Request) -> JSONResponse:
        """The events of one `text`, or a list with those of each of the `texts`."""
        texts = query.texts if query.texts is not None else [query.text or ""]
        found = await _answer(batcher, PendingRequest(texts, query.threshold, query.paragraphs), request)
        # Validating thousands of documents again would hold up every other request.
        return JSONResponse(found[0] if query.texts is None else found)

    @app.get("/health")
    async def health() -> Health:
        """The model's event types, and the length of the queue."""
        return Health(status="ok", types=classifier.types, waiting=batcher.waiting)

    @app.get("/docs", include_in_schema=False)
    async def docs() -> HTMLResponse:
        return HTMLResponse(docs_page(app.openapi()))

    @app.exception_handler(RequestValidationError)
    async def refuse(_: Request, error: RequestValidationError) -> JSONResponse:
        """Answer 422. FastAPI's own answer repeats the input, and fails on one such as NaN."""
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


async def _answer(batcher: Batcher, job: PendingRequest, request: Request) -> list[Json]:
    """Wait for the job's result, and give the job up if its client hangs up."""
    # After the body, the only message that can come is that of a closed connection.
    answer, hang_up = asyncio.create_task(batcher.predict(job)), asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([answer, hang_up], return_when=asyncio.FIRST_COMPLETED)
        if not answer.done():
            raise HTTPException(499, "The client has hung up.")
        return answer.result()
    except UserError as error:
        raise RequestValidationError([{"loc": ["body"], "msg": str(error), "type": "value_error"}]) from None
    except QueueFull:
        raise HTTPException(503, "The queue is full. Try again soon.", {"Retry-After": "1"}) from None
    except asyncio.CancelledError:  # uvicorn's time for shutting down is up.
        raise HTTPException(503, "The server is shutting down.", {"Retry-After": "1"}) from None
    finally:
        answer.cancel()
        hang_up.cancel()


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


def docs_page(schema: Json) -> str:
    models = schema["components"]["schemas"]
    routes = [
        _section(f"{method.upper()} {path}", route, _route_rows(route))
        for path, methods in schema["paths"].items()
        for method, route in methods.items()
    ]
    return Template(files(__package__).joinpath("page.html").read_text("utf-8")).substitute(
        summary=escape(schema["info"]["summary"]),
        example=escape(dumps(models["Query"]["examples"][0])),
        routes="\n".join(routes),
        models="\n".join(_section(name, model, _field_rows(model)) for name, model in models.items()),
    )


def _section(title: str, part: Json, rows: Iterator[tuple[str, str, str]]) -> str:
    cells = "".join("<tr>" + "".join(f"<td>{escape(cell)}</td>" for cell in row) + "</tr>" for row in rows)
    return f"<h3>{escape(title)}</h3><p>{escape(part.get('description', ''))}</p><table>{cells}</table>"


def _route_rows(route: Json) -> Iterator[tuple[str, str, str]]:
    request = {"Request": route["requestBody"]} if "requestBody" in route else {}
    for name, message in (request | dict(sorted(route["responses"].items()))).items():
        body = message.get("content", {}).get("application/json")
        yield name, _type_name(body["schema"]) if body else "", message.get("description", "")


def _field_rows(model: Json) -> Iterator[tuple[str, str, str]]:
    for name, field in model["properties"].items():
        yield name, _type_name(field), field.get("description", "")


def _type_name(schema: Json) -> str:
    if "anyOf" in schema:
        return " or ".join(map(_type_name, schema["anyOf"]))
    if "items" in schema:
        return f"list of {_type_name(schema['items'])}"
    return schema["$ref"].rpartition("/")[2] if "$ref" in schema else schema.get("type", "any")
