"""ShareGPT's messages, with the tool roles that LLaMA-Factory adds."""

from strop.datasets.messages.parts import ROLE_ALIASES, ROLES, JsonObject
from strop.datasets.nested_fields import decode_cell


def translate_message(message: JsonObject) -> JsonObject | None:
    """Returns `message` with `role` and `content`, or None if it is not ShareGPT's."""
    match message:
        case {"from": "function_call", "value": value}:
            calls = decode_cell(value)
            calls = calls if isinstance(calls, list) else [calls]
            return {"role": "assistant", "content": None, "tool_calls": calls}
        case {"from": "observation", "value": value}:
            return {"role": "tool", "content": value}
        case {"from": str(role), "value": value} if role.lower() in (*ROLES, *ROLE_ALIASES):
            return {"role": role, "content": value}
    return None
