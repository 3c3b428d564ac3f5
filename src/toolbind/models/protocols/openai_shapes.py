"""What OpenAI's two protocols encode alike: a function, and the schema that a reply must follow."""

from __future__ import annotations

from toolbind.models.protocols.parameters import as_parameters
from toolbind.models.protocols.request import Request
from toolbind.models.protocols.strict import strict_for_openai
from toolbind.models.protocols.wire import pick, take
from toolbind.tools.convert import PROVIDER_FIELDS
from toolbind.util.values import JsonObject


def encode_function(function: JsonObject, request: Request) -> JsonObject:
    """A function whose schema has no strict form is sent as not strict."""
    encoded = {**function, "name": request.names.to_wire(function["name"])}
    take(encoded, *PROVIDER_FIELDS)
    strict_schema = None
    if function.get("strict"):
        strict_schema = strict_for_openai(function["parameters"])
    encoded["parameters"] = strict_schema or as_parameters(function["parameters"])
    if "strict" in function:
        encoded["strict"] = bool(strict_schema)
    return encoded


def hosted_choice(tool: JsonObject) -> JsonObject:
    """The `tool_choice` for one of the provider's own tools."""
    return pick(tool, "type", "name", "server_label")


def take_response_schema(settings: JsonObject, request: Request) -> JsonObject | None:
    """Remove `response_schema` and `response_strict` from the settings, and return them as a `json_schema`."""
    schema = settings.pop("response_schema", None)
    wants_strict = settings.pop("response_strict", True)
    if schema is None:
        return None
    strict_schema = None
    if wants_strict and request.profile.strict_schemas:
        strict_schema = strict_for_openai(schema)
    return {
        "name": request.names.to_wire(schema.get("title", "output")),
        "schema": strict_schema or schema,
        "strict": bool(strict_schema),
    }
