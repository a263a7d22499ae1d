"""The API reference page at /docs, rendered from the OpenAPI document."""

from typing import Any

from fastapi import APIRouter, Request, Response

from pairsift.web.templating import render_template

router = APIRouter()

# Topics in workflow order. Other tags follow.
TOPICS = ("imports", "datasets", "audit", "pairs", "filters", "decisions", "exports", "team", "queues", "rebuild")

type Schema = dict[str, Any]


@router.get("/docs")
def show_api_docs(request: Request) -> Response:
    spec = request.app.openapi()
    routes_by_topic: dict[str, list[Schema]] = {topic: [] for topic in TOPICS}
    for path, methods in spec["paths"].items():
        for method, operation in methods.items():
            route = operation | {"method": method.upper(), "path": path, "inputs": _list_inputs(operation, spec)}
            routes_by_topic.setdefault(operation.get("tags", ["other"])[0], []).append(route)
    return render_template(request, "api_docs.html", info=spec["info"], routes_by_topic=routes_by_topic)


def _list_inputs(operation: Schema, spec: Schema) -> list[Schema]:
    """Return the non-path parameters and the JSON body fields of `operation`, each with its `type_names`."""
    inputs = [parameter for parameter in operation.get("parameters", ()) if parameter["in"] != "path"]
    content = operation.get("requestBody", {}).get("content", {})
    body = _resolve_variants(content.get("application/json", {}).get("schema", {}), spec)[0]
    for name, schema in body.get("properties", {}).items():
        inputs.append({"name": name, "schema": schema, "required": name in body.get("required", ()), "in": "body"})
    return [parameter | {"type_names": _list_type_names(parameter["schema"], spec)} for parameter in inputs]


def _list_type_names(schema: Schema, spec: Schema) -> list[str]:
    variants = _resolve_variants(schema, spec)
    return [name for variant in variants for name in variant.get("enum", [variant.get("type", "any")])]


def _resolve_variants(schema: Schema, spec: Schema) -> list[Schema]:
    """Return the non-null alternatives of `schema`, with each `$ref` resolved."""
    components = spec["components"]["schemas"]
    variants = [variant for variant in schema.get("anyOf", [schema]) if variant.get("type") != "null"]
    return [components[variant["$ref"].rpartition("/")[2]] if "$ref" in variant else variant for variant in variants]
