"""The interface of a request to the teacher, and the rendering of its template."""

import functools
import re
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

lazy import jinja2

from strop.base.json_extraction import find_first_json_object
from strop.base.text import normalize_text, to_text, truncate_middle
from strop.models.model import build_object_schema

# A template writes `cache_boundary` where its constant prefix ends. No data can contain it.
_CACHE_BOUNDARY = secrets.token_hex(16)


@functools.cache
def _get_environment() -> jinja2.Environment:
    environment = jinja2.Environment(  # noqa: S701  (the output is a prompt, not HTML)
        loader=jinja2.PackageLoader("strop.search"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["truncate_middle"] = truncate_middle
    environment.globals["cache_boundary"] = _CACHE_BOUNDARY
    return environment


@dataclass(frozen=True)
class RenderedText:
    text: str
    cached_prefix_length: int = 0  # the characters that are the same in every round


def render_template(name: str, /, **variables: Any) -> RenderedText:
    """Returns the template `name` rendered with `variables`."""
    output = _get_environment().get_template(f"{name}.j2").render(variables).strip()
    prefix, boundary, suffix = output.partition(_CACHE_BOUNDARY)
    return RenderedText(prefix + suffix, len(prefix) if boundary else 0)


class Request[T](Protocol):
    @property
    def message(self) -> RenderedText: ...

    @property
    def schema(self) -> dict[str, Any]: ...

    @property
    def max_output_tokens(self) -> int: ...

    def parse_response(self, text: str) -> T | None:
        """Returns the answer in the response `text`, or None if it is unusable."""


@dataclass(frozen=True)
class FieldsRequest:
    """Requests a few named text fields."""

    template: str
    fields: Mapping[str, str]  # the description of each
    variables: Mapping[str, Any]
    max_output_tokens: int = 200  # a small model fills any limit
    optional_fields: tuple[str, ...] = ()
    choices: Mapping[str, Sequence[str]] = field(default_factory=dict)

    @functools.cached_property
    def message(self) -> RenderedText:
        body = render_template(self.template, **self.variables)
        text = render_template("fields", body=body.text, fields=self.fields).text
        return RenderedText(text, body.cached_prefix_length)

    @property
    def schema(self) -> dict[str, Any]:
        enums = {name: {"enum": list(values)} for name, values in self.choices.items()}
        return build_object_schema({n: {"type": "string", **enums.get(n, {})} for n in self.fields})

    def parse_response(self, text: str) -> dict[str, str] | None:
        """Returns the fields in `text`, as JSON or `Name: value` lines, or None if incomplete."""
        parsed = find_first_json_object(text)
        if parsed is None:
            names = "|".join(map(re.escape, self.fields))
            tokens = re.split(rf"(?im)^[ \t*#-]{{0,8}}({names})\*{{0,2}}:\*{{0,2}}", text)
            parsed = dict(zip(tokens[1::2], tokens[2::2], strict=True))
        values = {normalize_text(name): to_text(value).strip() for name, value in parsed.items()}
        answer = {}
        for name, description in self.fields.items():
            value = values.get(normalize_text(name), "")
            answer[name] = "" if value == description else value  # a small model may echo it
        is_complete = all(value or name in self.optional_fields for name, value in answer.items())
        return answer if is_complete else None
