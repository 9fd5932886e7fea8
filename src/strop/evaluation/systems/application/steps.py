"""Turns an application's recorded calls into steps, each named after the prompt that it sent."""

import contextlib
import json
from collections.abc import Iterator, Sequence
from typing import Any

from strop.applications.execution import Execution
from strop.applications.prompt_matching import (
    PromptMatcher,
    list_request_texts,
    normalize_whitespace,
)
from strop.base.text import replace_surrogates, truncate_middle
from strop.candidates.parts import TOOL, Section
from strop.candidates.prompt import Prompt
from strop.evaluation.trace import Step
from strop.proxy.backend import RecordedCall
from strop.proxy.markers import remove_text_markers

MAX_STEP_CHARS = 8000  # of each text in a step
REQUEST_INPUT = "request"  # the key in `Step.inputs` of what the model was sent
UNATTRIBUTED_STEP, STDERR_STEP = "model call", "standard error"


def get_prompt_name(section: Section) -> str:
    """Returns the name of the prompt that has `section`: its stage, or its component."""
    return section.stage or f"{section.role} descriptions"


def build_matchers(candidate: Prompt) -> list[PromptMatcher]:
    """Returns a matcher for each prompt of `candidate`."""
    templates: dict[str, str] = {}
    for section in candidate.all_sections:
        name = get_prompt_name(section)
        templates[name] = templates.get(name, "") + section.text
    return [
        PromptMatcher.from_template(name, remove_text_markers(text))
        for name, text in templates.items()
    ]


def build_steps(execution: Execution, candidate: Prompt) -> list[Step]:
    """Returns the model calls, tool results and standard error of `execution` under `candidate`.

    A step shows only the messages that no earlier step has, without the prompts' own text.
    """
    matchers, steps = build_matchers(candidate), list[Step]()
    seen_messages: set[tuple[str, ...]] = set()
    functions: dict[str, dict[str, Any]] = {}  # of the tool calls so far, by id
    for call in (call for call in execution.calls if call.protocol):
        new_messages = [m for m in call.messages if _identify_message(m) not in seen_messages]
        seen_messages.update(map(_identify_message, call.messages))
        steps += _build_tool_steps(new_messages, functions)
        steps.append(_build_call_step(call, new_messages, matchers))
        seen_messages.add(_identify_message({"role": "assistant", "content": call.text}))
        functions |= {tool_call["id"]: tool_call["function"] for tool_call in call.tool_calls}
    if stderr := execution.stderr.strip():
        steps.append(Step(STDERR_STEP, _limit_text(stderr)))
    return steps


def _identify_message(message: dict[str, Any]) -> tuple[str, ...]:
    return message["role"], message["content"], message.get("tool_call_id", "")


def _build_tool_steps(
    messages: Sequence[dict[str, Any]], functions: dict[str, dict[str, Any]]
) -> Iterator[Step]:
    for message in (message for message in messages if message["role"] == "tool"):
        function = functions.get(message["tool_call_id"], {})
        arguments = _parse_arguments(function.get("arguments", ""))
        yield Step(
            replace_surrogates(f"{TOOL} {function.get('name', 'unknown')}"),
            _limit_text(message["content"]),
            {"error": message["content"].lower().lstrip('{" ').startswith("error")},
            arguments if isinstance(arguments, dict) else {},
        )


def _build_call_step(
    call: RecordedCall, new_messages: Sequence[dict[str, Any]], matchers: Sequence[PromptMatcher]
) -> Step:
    """The step has the name of the prompt with the longest match, and lists the other prompts."""
    text = normalize_whitespace(
        " ".join(list_request_texts(call.messages, call.tools, call.schema))
    )
    sizes = {matcher.name: matcher.measure_match(text) for matcher in matchers}
    matches = sorted((m for m in matchers if sizes[m.name]), key=lambda m: -sizes[m.name])
    request = "\n".join(
        f"{message['role']}: {message['content']}"
        for message in new_messages
        if message["role"] != "tool" and message["content"]
    )
    for matcher in matches:
        request = matcher.mask_prompt(request)
    inputs: dict[str, Any] = {REQUEST_INPUT: _limit_text(request)}
    if len(matches) > 1:
        inputs["prompts"] = [matcher.name for matcher in matches]
    name = matches[0].name if matches else UNATTRIBUTED_STEP
    return Step(name, _limit_text(_format_response(call)), inputs=inputs)


def _format_response(call: RecordedCall) -> str:
    functions = [tool_call["function"] for tool_call in call.tool_calls]
    calls = [{"name": f["name"], "arguments": _parse_arguments(f["arguments"])} for f in functions]
    calls_text = json.dumps(calls, ensure_ascii=False) if calls else ""
    return "\n".join(filter(None, [call.text, calls_text]))


def _parse_arguments(arguments: str) -> Any:
    """Returns `arguments` decoded, or as text if they are invalid or too long to keep."""
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads(_limit_text(arguments))
    return _limit_text(arguments)


def _limit_text(text: str) -> str:
    return replace_surrogates(truncate_middle(text, MAX_STEP_CHARS))
