"""The descriptions in the JSON schema of the student's response."""

import json
from collections.abc import Mapping
from typing import Any, Literal, Self, override

from strop.base.text import to_text
from strop.candidates.components.base import Component
from strop.candidates.parts import Section
from strop.candidates.response_schema import SCHEMA, iter_schema_nodes, make_schema_strict

# How the schema reaches the model. "strict" converts it as OpenAI's SDK converts a class, and
# under "application" Strop does not send it.
Delivery = Literal["unchanged", "strict", "application"]


class SchemaDescriptions(Component):
    role = SCHEMA
    definition_key = "schema_json"
    sections_key = "schema_descriptions"

    @classmethod
    def from_schema(cls, json_schema: Mapping[str, Any], delivery: Delivery) -> Self:
        """Returns the component with a section for each object and field of `json_schema`.

        That is the `json_schema` of a `response_format`, with the keys `name` and `schema`. A
        section's tags let `--freeze` name one object, or `schema`.
        """
        sections = (
            Section(
                name,
                str(node.get("description") or ""),
                cls.role,
                turn=-1,
                tags=(cls.role, name.removeprefix(f"{cls.role} ").partition(".")[0]),
            )
            for name, _, node in iter_schema_nodes(json_schema, delivery == "strict")
        )
        return cls(json.dumps({"json_schema": json_schema, "delivery": delivery}), tuple(sections))

    @property
    @override
    def params(self) -> dict[str, Any]:
        json_schema, delivery = self._describe_schema({s.name: s.body for s in self.sections})
        if delivery == "strict":
            json_schema["schema"] = make_schema_strict(json_schema["schema"])
        response_format = {"type": "json_schema", "json_schema": json_schema}
        return {} if delivery == "application" else {"response_format": response_format}

    @property
    @override
    def payloads(self) -> list[Any]:
        return [self._describe_schema({s.name: s.body for s in self.sections})[0]]

    @override
    def format_header(self, section: Section) -> str:
        """Returns the schema of the object of `section`, without its descriptions."""
        schema = self._describe_schema({})[0]["schema"]
        definitions = schema.pop("$defs", {}) | schema.pop("definitions", {})
        return f"[the response's schema] {to_text(definitions.get(section.tags[-1], schema))}"

    def _describe_schema(self, texts: Mapping[str, str]) -> tuple[dict[str, Any], Delivery]:
        """Returns the schema with only the descriptions in `texts`, and its delivery."""
        definition = json.loads(self.definition)
        json_schema, delivery = definition["json_schema"], definition["delivery"]
        for name, _, node in list(iter_schema_nodes(json_schema, delivery == "strict")):
            if texts.get(name):
                node["description"] = texts[name]
            else:
                node.pop("description", None)
        return json_schema, delivery
