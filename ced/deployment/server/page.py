"""The page at /docs, made from the OpenAPI schema. It loads nothing from another host."""

from collections.abc import Iterator
from html import escape
from importlib.resources import files
from json import dumps
from string import Template

from ced.files import Json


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
