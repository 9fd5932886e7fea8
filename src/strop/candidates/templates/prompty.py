"""Prompty's Jinja, in which a line such as `user:` starts a message, also inside a loop."""

import re
from dataclasses import dataclass

from strop.candidates.templates.base import Values
from strop.candidates.templates.jinja import Jinja
from strop.chat.images import build_message_with_images, index_images_by_name
from strop.chat.messages import Message

ROLES = "system|developer|user|assistant"
ROLE_LINE = re.compile(rf"^[ \t]*#?[ \t]*({ROLES})(?:\[[^\]\n]*\])?[ \t]*:[ \t]*$", re.I | re.M)

# Only the template's own lines get this prefix, so a line of data cannot start a message.
_SENTINEL = "\ufdd0"
_POTENTIAL_ROLE_LINE = re.compile(
    rf"{ROLE_LINE.pattern}|^[ \t]*\{{\{{[^{{}}\n]*\}}\}}[ \t]*:[ \t]*$", re.I | re.M
)
_MARKED_ROLE_LINE = re.compile(ROLE_LINE.pattern.replace("^", _SENTINEL, 1), re.I | re.M)


@dataclass(frozen=True)
class Prompty(Jinja):
    def render_messages(self, role: str, text: str, values: Values) -> list[Message]:
        if (
            self.CODE.fullmatch(text.strip())
            and len(history := super().render_messages(role, text, values)) > 1
        ):
            return history
        rendered = self.render_text(
            _POTENTIAL_ROLE_LINE.sub(lambda line: _SENTINEL + line[0], text), values
        )
        first, *rest = _MARKED_ROLE_LINE.split(rendered)
        turns = zip([role, *rest[::2]], [first, *rest[1::2]], strict=True)
        images = index_images_by_name(values.values())
        return [
            build_message_with_images(
                name.lower(), content.replace(_SENTINEL, "").strip("\n"), images
            )
            for name, content in turns
            if content.strip()
        ]
