"""An edit to one section of a prompt."""

import re
from dataclasses import dataclass

from strop.candidates.components import COMPONENTS
from strop.candidates.prompt import Prompt


@dataclass(frozen=True)
class Edit:
    """Replaces `old` by `new` in `section`. If `old` is empty, appends `new` as a line."""

    section: str
    new: str
    old: str = ""

    def apply_edit(self, prompt: Prompt) -> Prompt | None:
        """Returns the edited `prompt`, or None if `old` is absent. Whitespace need not match."""
        body = prompt.section(self.section).body.strip()
        old, new = self.old, escape_edit_text(prompt, self.section, self.new)
        if not old.strip():
            return (
                prompt
                if new.strip() in body
                else prompt.rewrite(self.section, f"{body}\n{new.strip()}")
            )
        if old not in body:
            match = re.search(r"\s+".join(map(re.escape, old.split())), body)
            if not match:
                return None
            old, new = match[0], new.strip()
        prefix, _, suffix = body.partition(old)
        if not new and re.match(r"\s\s| [,.;:!?\n]", prefix[-1:] + suffix[:1]):
            prefix = prefix[:-1]  # a deletion leaves no stray space or empty line
        return prompt.rewrite(self.section, prefix + new + suffix)


def escape_edit_text(prompt: Prompt, section: str, text: str) -> str:
    """Returns `text` escaped for the template of `prompt`, unless `section` is a component's."""
    is_template = prompt.section(section).role not in COMPONENTS
    return prompt.engine.escape_edit(text, prompt.inputs) if is_template else text
