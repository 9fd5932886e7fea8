"""Builds demonstrations from training examples, and adds them to a prompt."""

from collections.abc import Iterable, Iterator

from strop.base.text import count_tokens, normalize_text
from strop.candidates.parts import Demo
from strop.candidates.prompt import Prompt
from strop.candidates.templates.plain import find_placeholders, find_single_braced_names
from strop.chat.images import is_image
from strop.chat.messages import parse_chat_history
from strop.datasets.examples import Example
from strop.search.context import Search

MAX_DEMO_TOKENS = 1200  # for all demonstrations together, since every call pays for them


def iter_reference_demos(
    search: Search, prompt: Prompt, examples: Iterable[Example]
) -> Iterator[Demo]:
    """Yields demonstrations for `prompt` of the trusted `examples`, with their reference outputs.

    An example without a reference output is bootstrapped.
    """
    for example in filter(search.label_issues.is_trusted, examples):
        if normalize_text(example.target) in search.task.answers.typos:
            continue
        output = search.task.get_reference_output(example)
        if output and not prompt.stages:
            values = tuple(prompt.select_input_values(example.row).items())
            yield Demo(values, output, "", example.number, example.group)
        else:
            yield from iter_bootstrapped_demos(search, prompt, [example])


def iter_bootstrapped_demos(
    search: Search, prompt: Prompt, examples: list[Example]
) -> Iterator[Demo]:
    """Yields a demonstration of each call in the passing traces of `prompt` on `examples`."""
    trusted_examples = list(filter(search.label_issues.is_trusted, examples))
    for trace in search.get_cached_traces(prompt, trusted_examples):
        if not search.metric.is_passing(trace.score) or trace.finish != "stop":
            continue
        example = trace.example
        calls = [(step.inputs, step.output, step.name) for step in trace.steps if step.inputs]
        if not prompt.stages:
            calls = [(prompt.select_input_values(example.row), trace.output, "")]
        for inputs, output, stage in calls:
            yield Demo(tuple(inputs.items()), output, stage, example.number, example.group)


def add_demos(
    search: Search, prompt: Prompt, demos: Iterable[Demo], max_demo_tokens: int = MAX_DEMO_TOKENS
) -> Prompt:
    """Returns `prompt` with those `demos` that fit `max_demo_tokens`, and no untrusted ones.

    They are inserted at random indices, so that their order carries no signal.
    """
    is_trusted = search.label_issues.is_trusted_demo
    prompt = prompt.replace_demos(list(filter(is_trusted, prompt.demos)))
    stages, max_tokens = prompt.by_stage, prompt.replace_demos(()).tokens + max_demo_tokens
    for demo in filter(is_trusted, demos):
        if (
            all((demo.stage, demo.values) != (other.stage, other.values) for other in prompt.demos)
            and count_tokens(demo.text) <= MAX_DEMO_TOKENS
            and stages[demo.stage].supports_demos
            and _is_plain_text(demo, search.train[0])
            and not search.guards.check_demo(demo)
        ):
            index = search.rng.randint(0, len(prompt.demos))
            extended = prompt.replace_demos([*prompt.demos[:index], demo, *prompt.demos[index:]])
            prompt = extended if extended.tokens <= max_tokens else prompt
    return prompt


def has_instructions_in_last_turn(prompt: Prompt) -> bool:
    """Whether a last message of `prompt` has instructions, which each demonstration repeats."""
    return any(
        section.turn == stage.sections[-1].turn and not stage.contains_input(section)
        for stage in prompt.by_stage.values()
        for section in stage.sections
    )


def prepare_demo_layout(search: Search, prompt: Prompt) -> Prompt:
    """Returns `prompt` with its last turn's instructions in the system message, if allowed."""
    is_movable = search.settings.allow_layout_changes and not prompt.demos
    if is_movable and has_instructions_in_last_turn(prompt):
        return prompt.apply_layout("system")
    return prompt


def _is_plain_text(demo: Demo, example: Example) -> bool:
    """Whether an exported template can contain `demo` as plain text."""
    has_placeholder = find_placeholders(demo.text, example.row) or any(
        example.row.get_cell(name) is not None for name in find_single_braced_names(demo.text)
    )
    return not has_placeholder and not any(
        parse_chat_history(value) or is_image(value) for _, value in demo.values
    )
