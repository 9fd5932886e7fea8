"""Converts request parameters from their Chat Completions names to pydantic-ai's."""

from collections.abc import Mapping
from typing import Any

from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.tools import ToolDefinition

from strop.base.errors import StropError, build_unknown_name_error
from strop.models.providers.capabilities import check_function_tools

_UNCHANGED_NAMES = (
    *("max_tokens", "temperature", "top_p", "top_k", "seed", "parallel_tool_calls"),
    *("presence_penalty", "frequency_penalty", "service_tier", "extra_body"),
)
_TRANSLATED_NAMES = ("reasoning_effort", "stop", "tool_choice", "tools", "response_format")
_VENDOR_PREFIXES = ("openai_", "anthropic_", "google_", "bedrock_")  # pydantic-ai's own settings


def convert_settings(params: Mapping[str, Any]) -> dict[str, Any]:
    """Returns `params` as model settings. Raises `StropError` for an unknown name."""
    settings = {}
    for name, value in params.items():
        if name in _UNCHANGED_NAMES or name.startswith(_VENDOR_PREFIXES):
            settings[name] = value
        elif name == "reasoning_effort":
            settings["thinking"] = value != "none" and value
        elif name == "stop":
            settings["stop_sequences"] = [value] if isinstance(value, str) else value
        elif name == "tool_choice":
            settings[name] = value if isinstance(value, str) else [value["function"]["name"]]
        elif name not in _TRANSLATED_NAMES:
            raise build_unknown_name_error(
                "parameter for this protocol", name, (*_UNCHANGED_NAMES, *_TRANSLATED_NAMES)
            )
    return settings


def convert_tools_and_schema(params: Mapping[str, Any]) -> ModelRequestParameters:
    """Returns the tools and the schema in `params`. Raises `StropError` if one is unsupported."""
    check_function_tools(params.get("tools", ()))
    tools = [
        ToolDefinition(
            name=tool["name"],
            description=tool.get("description"),
            parameters_json_schema=tool.get("parameters") or {"type": "object", "properties": {}},
            strict=tool.get("strict", False),
        )
        for tool in (definition["function"] for definition in params.get("tools", ()))
    ]
    response_format = params.get("response_format") or {"type": "text"}
    if response_format["type"] == "text":
        return ModelRequestParameters(function_tools=tools)
    if response_format["type"] != "json_schema":
        raise StropError(
            f"With this protocol, response_format must be of type json_schema, "
            f"got {response_format['type']!r}."
        )
    definition = response_format["json_schema"]
    output = OutputObjectDefinition(
        definition["schema"], definition.get("name"), strict=definition.get("strict")
    )
    return ModelRequestParameters(function_tools=tools, output_mode="native", output_object=output)
