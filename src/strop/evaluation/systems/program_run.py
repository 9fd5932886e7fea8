"""The `run` argument of a user's program: its prompts, its tools, and its trace."""

import asyncio
import json
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from strop.base import limits
from strop.base.concurrency import call_blocking_function, is_async
from strop.base.errors import StropError, build_unknown_name_error
from strop.base.text import compute_hash, replace_surrogates, to_text
from strop.candidates.parts import TOOL
from strop.candidates.prompt import Prompt
from strop.candidates.tools import Tool, convert_to_chat_tools, get_tool_names
from strop.chat.messages import Message
from strop.chat.tool_calls import ToolCall
from strop.datasets.table import Row
from strop.evaluation.systems.model_turn import ModelTurn
from strop.evaluation.trace import Step
from strop.models.model import Request, Response, Usage

RequestSender = Callable[[Request], Any]  # returns the response, or an awaitable of it
ToolFunctions = Mapping[str, Callable[..., Any]]
_ToolResult = tuple[str, bool]  # the output, and whether the tool failed


class Suspended(BaseException):
    """A program on an executor has made a request that has no response yet."""


@dataclass
class ProgramRun:
    """A program's second argument. It is picklable, so that it can be sent to a worker."""

    _candidate: Prompt
    _row: Row
    _is_async: bool
    _send_request: RequestSender | None = None  # None on an executor
    _responses: dict[str, Response] = field(default_factory=dict)
    _pending_request: Request | None = None
    _memoized_results: dict[str, Any] = field(default_factory=dict)
    steps: list[Step] = field(default_factory=list)
    usage: list[Usage] = field(default_factory=list)
    has_read_prompt: bool = False
    self_score: tuple[float, str] | None = None

    def call(self, name: str, conversation: Sequence[Message] = (), /, **values: Any) -> Any:
        """Sends the prompt `name`, filled from the row and `values`, and then `conversation`.

        `values["tools"]` selects among the student's tools. Returns the `ModelTurn`, which an async
        program awaits. Raises `LookupError` if there is no such prompt or tool.
        """
        prompt = self._get_stage(name)
        inputs = prompt.select_input_values({**self._row, **values})
        tools = self._select_tools(None if "tools" in inputs else values.get("tools"))
        messages = _copy_json_value([*prompt.messages(inputs), *conversation])
        request = Request(messages, {"tools": tools} if tools else {})
        step_index = self._reserve_step(name)

        def record_response(response: Response) -> ModelTurn:
            self.steps[step_index] = Step(name, response.text, inputs=_copy_json_value(inputs))
            return ModelTurn.from_response(response, len(messages), has_tools=bool(tools))

        async def await_response() -> ModelTurn:
            if self._send_request:
                return record_response(await self._send_request(request))
            return record_response(self._replay_response(request))

        if self._is_async:
            return await_response()
        return record_response((self._send_request or self._replay_response)(request))

    def use_tool(self, call: ToolCall, functions: ToolFunctions) -> Any:
        """Runs the one of `functions` that `call` names.

        Returns the tool message that answers `call`, which an async program awaits. A tool's
        exception becomes the text of that message.
        """
        name = replace_surrogates(f"{TOOL} {call.name}")
        step_index = self._reserve_step(name)
        key = f"{step_index} {call!r}"  # on an executor the program restarts, and the tool must not

        def record_result() -> Message:
            output, has_failed = _copy_json_value(self._memoized_results[key])
            arguments = _copy_json_value(call.arguments if isinstance(call.arguments, dict) else {})
            self.steps[step_index] = Step(name, output, {"error": has_failed}, arguments)
            return {"role": "tool", "tool_call_id": call.id, "content": output}

        async def await_result() -> Message:
            if key not in self._memoized_results:
                self._memoized_results[key] = await _run_tool_async(call, functions)
            return record_result()

        if self._is_async:
            return await_result()
        if key not in self._memoized_results:
            self._memoized_results[key] = _run_tool(call, functions)
        return record_result()

    @property
    def tool_calls(self) -> list[dict[str, Any]]:
        """The name and the arguments of each tool call so far, for the metric `tool-calls`."""
        return [{"name": step.tool, "arguments": step.inputs} for step in self.steps if step.tool]

    def prompt(self, name: str) -> Prompt:
        """Returns the candidate's prompt `name`, for a program that calls its own client.

        Raises `LookupError` if there is no such prompt.
        """
        self.has_read_prompt = True
        return self._get_stage(name)

    def record(self, name: str, output: Any = "", **attributes: Any) -> None:
        """Adds the step `name` to the trace. Its `output` and `attributes` become features."""
        self.steps.append(
            Step(name, to_text(_copy_json_value(output)), _copy_json_value(attributes))
        )

    def once(self, name: str, function: Callable[..., Any], *args: Any) -> Any:
        """Returns `function(*args)`, memoized under `name` across restarts on an executor."""
        key = f"{name} {len(self.steps)} {args!r}"
        if key not in self._memoized_results:
            self._memoized_results[key] = function(*args)
        return self._memoized_results[key]

    def score(self, value: float, feedback: str = "") -> None:
        """Sets the rollout's score `value` and its `feedback`, under the metric "program".

        Raises `ValueError` if `value` is not finite.
        """
        if not math.isfinite(float(value)):
            raise ValueError(f"run.score needs a finite value, got {value!r}.")
        self.self_score = float(value), str(feedback)

    def report_usage(
        self, input_tokens: int = 0, output_tokens: int = 0, cost: float | None = None
    ) -> None:
        """Reports the token counts and the `cost` in dollars of a call of the program's client."""
        self.usage.append(Usage(input_tokens, output_tokens, cost))

    def _get_stage(self, name: str) -> Prompt:
        """Raises `LookupError`, which fails one example, since `name` may be a model's output."""
        try:
            return self._candidate.stage(name)
        except StropError as error:
            raise LookupError(str(error)) from None

    def _reserve_step(self, name: str) -> int:
        """Appends a placeholder and returns its index, so that steps are in request order."""
        if len(self.steps) >= limits.MAX_STEPS_PER_ROLLOUT:
            # Not a StropError: a model that never stops calling tools fails only that example.
            raise RuntimeError(
                f"The program took over {limits.MAX_STEPS_PER_ROLLOUT} steps on one row."
            )
        self.steps.append(Step(name, ""))
        return len(self.steps) - 1

    def _select_tools(self, selection: Any) -> list[Tool]:
        """Returns the tools that `selection` names or defines, or else all of the candidate's."""
        candidate_tools = self._candidate.tools
        if not isinstance(selection, list | tuple):
            return [] if selection is False else candidate_tools
        names = get_tool_names(candidate_tools)
        by_name = dict(zip(names, (t for t in candidate_tools if "function" in t), strict=True))
        for name in selection:
            if isinstance(name, str) and name not in names:
                raise LookupError(str(build_unknown_name_error("tool", name, names)))
        tools = [by_name[tool] if isinstance(tool, str) else tool for tool in selection]
        tools = convert_to_chat_tools(tools, "run.call's tools") if tools else []
        # A definition of one of the candidate's tools must not undo the search's edits to it.
        return [by_name.get(tool.get("function", {}).get("name"), tool) for tool in tools]

    def _replay_response(self, request: Request) -> Response:
        key = compute_request_key(request)
        if key not in self._responses:
            self._pending_request = self._pending_request or request
            raise Suspended
        return self._responses[key]


def compute_request_key(request: Request) -> str:
    """Returns a hash that identifies `request` across restarts of a program."""
    return compute_hash([request.messages, request.params])


def _run_tool(call: ToolCall, functions: ToolFunctions) -> _ToolResult:
    if call.name not in functions:
        return f"Error: there is no tool named {call.name}.", True
    try:
        return _format_tool_output(
            call_blocking_function(lambda: functions[call.name](**call.arguments))
        )
    except Exception as error:
        return _format_tool_error(error)


async def _run_tool_async(call: ToolCall, functions: ToolFunctions) -> _ToolResult:
    """An async tool runs on the program's event loop, to which its connections are bound."""
    if not (call.name in functions and is_async(functions[call.name])):
        return await asyncio.to_thread(_run_tool, call, functions)
    try:
        return _format_tool_output(await functions[call.name](**call.arguments))
    except Exception as error:
        return _format_tool_error(error)


def _format_tool_output(value: Any) -> _ToolResult:
    return to_text(_copy_json_value(value)), False


def _format_tool_error(error: Exception) -> _ToolResult:
    return f"Error: {type(error).__name__}: {error}", True


def _copy_json_value(value: Any) -> Any:
    """Returns a deep copy of `value` that has only JSON types and valid Unicode."""
    text = json.dumps(
        value, ensure_ascii=False, default=lambda v: v.tolist() if hasattr(v, "tolist") else str(v)
    )
    return json.loads(replace_surrogates(text))
