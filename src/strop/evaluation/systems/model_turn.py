"""The return value of `run.call`."""

from dataclasses import replace

from strop.chat.messages import Message, build_tool_call_part
from strop.chat.tool_calls import ToolCall, parse_tool_calls
from strop.metrics.scorers.structures import exceeds_max_depth
from strop.models.model import Response


class ModelTurn(str):
    """The response's text, or the JSON of its tool calls if it has any."""

    tool_calls: tuple[ToolCall, ...]
    message: Message  # the response as the next turn of the conversation

    @classmethod
    def from_response(cls, response: Response, turn_index: int, has_tools: bool) -> ModelTurn:
        """Returns `response` as message `turn_index`, with its tool calls if `has_tools`."""
        turn, calls = cls(response.text), parse_tool_calls(response.text) if has_tools else []
        # Arguments that are too deep to record are passed on like any that are not valid JSON.
        calls = [replace(c, arguments="") if exceeds_max_depth(c.arguments) else c for c in calls]
        turn.tool_calls, turn.message = (), {"role": "assistant", "content": response.text}
        if not calls:
            return turn
        turn.message["content"] = None
        if response.turn:
            turn.message.update(response.turn)
        raw_calls = turn.message.get("tool_calls") or [*map(build_tool_call_part, calls)]
        # A missing id is derived from the call's indices, so that a replay sends the same requests.
        # Nine alphanumeric characters is the only form that every provider accepts.
        turn.tool_calls = tuple(
            replace(call, id=raw_call.get("id") or f"call{turn_index:03}{call_index:02}")
            for call_index, (call, raw_call) in enumerate(zip(calls, raw_calls, strict=True))
        )
        turn.message["tool_calls"] = [
            raw_call | build_tool_call_part(call)
            for call, raw_call in zip(turn.tool_calls, raw_calls, strict=True)
        ]
        return turn
