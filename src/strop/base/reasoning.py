"""Removes a model's reasoning block from the start of its output."""

import re

# How each family of models opens and closes its reasoning.
_MARKERS = {
    "<think>": "</think>",
    "<thought>": "</thought>",
    "<seed:think>": "</seed:think>",
    "[THINK]": "[/THINK]",
    "\u25c1think\u25b7": "\u25c1/think\u25b7",
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|START_THINKING|>": "<|END_THINKING|>",
    "<|channel|>analysis": "<|channel|>final<|message|>",
}
# A prompt may ask for these too, and then the user's own code may need to see them.
_PROMPTED_MARKERS = {f"<{tag}>": f"</{tag}>" for tag in ("thinking", "reasoning", "scratchpad")}
_ANY_MARKER = re.compile(
    "|".join(re.escape(tag) for pair in (_MARKERS | _PROMPTED_MARKERS).items() for tag in pair)
)
_ANSWER_TAGS = re.compile(
    r"(?:<(?:response|answer)>|<\|(?:begin_of_solution|START_RESPONSE)\|>)(.*)"
    r"(?:</(?:response|answer)>|<\|(?:end_of_solution|END_RESPONSE)\|>)\s*",
    re.DOTALL,
)


def strip_reasoning(text: str, include_prompted: bool = False) -> str:
    """Returns `text` after its reasoning block, or "" if the block is not closed.

    With `include_prompted`, tags that a prompt may request, such as <thinking>, are removed too.
    """
    if not (_ANY_MARKER.search(text) or (include_prompted and _ANSWER_TAGS.fullmatch(text))):
        return text
    for opening, closing in (
        _MARKERS | _PROMPTED_MARKERS if include_prompted else _MARKERS
    ).items():
        is_opened = text.lstrip().startswith(opening)
        # A chat template may have sent the opening marker itself.
        if closing in text and (is_opened or opening not in text):
            text = text.rpartition(closing)[2].lstrip()
        elif is_opened:
            return ""
    answer_match = include_prompted and _ANSWER_TAGS.fullmatch(text)
    return answer_match[1] if answer_match else text
