"""Every API route declares its response type and is listed in /docs."""

import re

from fastapi.routing import iter_route_contexts


def list_operations(spec):
    return [
        (method.upper(), path, operation)
        for path, methods in spec["paths"].items()
        for method, operation in methods.items()
    ]


def is_typed_schema(schema):
    """Whether `schema` is a named model, or a list, mapping or union of typed values."""
    if "anyOf" in schema:
        return all(map(is_typed_schema, schema["anyOf"]))
    if schema.get("type") == "array":
        return is_typed_schema(schema.get("items", {}))
    if schema.get("type") == "object":
        values = schema.get("additionalProperties")
        return isinstance(values, dict) and is_typed_schema(values)
    return "$ref" in schema or "type" in schema


def test_every_json_route_has_a_response_model(client):
    operations = list_operations(client.app.openapi())
    untyped_routes = [
        f"{method} {path}"
        for method, path, operation in operations
        for status, response in operation["responses"].items()
        if status.startswith("2") and (content := response.get("content", {}).get("application/json")) is not None
        if not is_typed_schema(content.get("schema", {}))
    ]
    assert len(operations) > 40
    assert untyped_routes == []


def test_docs_page_lists_every_api_route(client):
    documented_routes = set(re.findall(r'class="tag">(\w+)</span> <code>([^<]+)', client.get("/docs").text))
    api_routes = {
        (method, route.path_format)
        for route in iter_route_contexts(client.app.routes)
        for method in route.methods or ()
        if route.path.startswith("/api/") and method != "HEAD"
    }
    assert documented_routes == api_routes | {("GET", "/healthz")}
