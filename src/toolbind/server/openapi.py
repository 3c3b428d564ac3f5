"""The OpenAPI document: openapi.yaml for the `/api` routes, and the run protocol's own types for the rest."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import yaml
from pydantic import TypeAdapter

from toolbind import __version__
from toolbind.server.endpoints import Operation
from toolbind.util.values import JsonObject

_REFERENCE = "#/components/schemas/{model}"


def document_with(protocol: list[Operation]) -> JsonObject:
    document: JsonObject = yaml.safe_load(Path(__file__).with_name("openapi.yaml").read_bytes())
    document["info"]["version"] = __version__
    for operation in protocol:
        described = _describe(operation, document["components"]["schemas"])
        document["paths"].setdefault(operation.path, {})[operation.method.lower()] = described
    return document


def _describe(operation: Operation, schemas: JsonObject) -> JsonObject:
    in_path = re.findall(r"{(\w+)}", operation.path)
    parameters = [{"name": name, "in": "path", "required": True, "schema": {"type": "string"}} for name in in_path]
    if operation.query:
        query = TypeAdapter(operation.query).json_schema()
        for name, schema in query["properties"].items():
            is_required = name in query.get("required", ())
            parameters.append({"name": name, "in": "query", "required": is_required, "schema": schema})
    described: JsonObject = {
        "operationId": operation.handler.__name__,
        "summary": operation.handler.__doc__,
        "parameters": parameters,
        "responses": {**_success(operation.gives, schemas), "default": {"$ref": "#/components/responses/Error"}},
    }
    if operation.takes:
        described["requestBody"] = {"content": {"application/json": {"schema": _schema_of(operation.takes, schemas)}}}
    return described


def _success(gives: object, schemas: JsonObject) -> JsonObject:
    if gives is None:
        return {"2XX": {"description": "It is done, or under way."}}
    if gives is bytes:
        return {"200": {"description": "The events.", "content": {"text/event-stream": {"schema": {"type": "string"}}}}}
    return {
        "200": {"description": "The answer.", "content": {"application/json": {"schema": _schema_of(gives, schemas)}}}
    }


def _schema_of(kind: Any, schemas: JsonObject) -> JsonObject:
    """The types that it refers to are added to `schemas`."""
    schema = TypeAdapter(kind).json_schema(ref_template=_REFERENCE)
    schemas.update(schema.pop("$defs", {}))
    return schema
