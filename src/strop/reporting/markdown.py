"""summary.md, for a pull request: the verdict and the diff, without the text of any example."""

import re

from strop.base.events import AnyEvent
from strop.base.private_values import mask_private_values
from strop.base.text import truncate_middle
from strop.reporting.diff import diff_prompts, iterate_visible_lines
from strop.reporting.formatting import run
from strop.reporting.formatting.candidates import format_origin
from strop.reporting.formatting.costs import format_usage
from strop.reporting.formatting.verdict import VerdictView
from strop.reporting.run_history import RunHistory

MAX_DIFF_CHARS = 20_000
MAX_CODE_SPAN_CHARS = 400

_QUOTATION = re.compile(r"""(?<= )(['"]).{20,}\1""")


def render_summary(history: RunHistory) -> str:
    """Returns the Markdown summary of the run in `history`."""
    blocks = _render_verdict(run.build_run_verdict(history), history.warnings)
    if history.result:
        blocks += [*_render_changes(history), *_render_search(history, history.result)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _render_verdict(verdict: VerdictView, warnings: list[str]) -> list[str]:
    figures = [
        f"**{_escape_text(figure.title)}:** {_escape_text(figure.text)}"
        for figure in verdict.figures
    ]
    if verdict.test_summary:
        figures[0] += f". {_escape_text(verdict.test_summary)}"
    # A warning can quote a model's response, which can quote an example.
    notes = [
        _escape_text(_QUOTATION.sub("…", note.text) if note.text in warnings else note.text)
        for note in verdict.notes
    ]
    return [
        f"## Strop: {_escape_text(verdict.title)}",
        _escape_text(verdict.reason),
        _render_list(figures),
        f"**Notes**\n\n{_render_list(notes)}" if notes else "",
        verdict.advice and f"**Next step:** {_escape_text(verdict.advice)}",
        verdict.command and _render_code_block(verdict.command, "sh"),
    ]


def _render_changes(history: RunHistory) -> list[str]:
    candidate_id, title = run.select_displayed_candidate(history)
    if candidate_id == history.original_id:
        return []
    blocks = diff_prompts(history.get_prompt(history.original_id), history.get_prompt(candidate_id))
    diff_text = "\n".join(
        line.marker + "".join(text for text, _ in line.truncated_spans)
        for line in iterate_visible_lines(blocks)
    )
    edits = [
        _render_edit(edit, format_origin(candidate))
        for candidate in history.get_lineage(candidate_id)[1:]
        for edit in history.list_edits(candidate)
    ]
    # The language "diff" would colour the additions of an unshipped candidate green.
    language = "diff" if history.is_candidate_shipped else "text"
    return [
        f"### {_escape_text(title)}",
        diff_text and _render_code_block(truncate_middle(diff_text, MAX_DIFF_CHARS), language),
        _render_details("Edits, in order", "\n".join(edits)),
    ]


def _render_edit(edit: AnyEvent, origin: str) -> str:
    source = _escape_text(origin)
    if edit["slice"]:
        rule = _render_code_span(mask_private_values(edit["slice"]["rule"]))
        source += f", for the slice {rule}"
    return f"1. {_render_code_span(edit['change'])} ({source})"


def _render_search(history: RunHistory, result: AnyEvent) -> list[str]:
    dropped = _render_list(list(map(_render_code_span, run.format_dropped_sentences(result))))
    lines = [*run.format_finalists(history, result), *format_usage(result["usage"])]
    return [
        dropped
        and _render_details("Dropped sentences", f"{run.DROPPED_SENTENCES_CAPTION}\n\n{dropped}"),
        _render_details("Finalists and usage", _render_list(list(map(_escape_text, lines)))),
    ]


def _render_details(title: str, body: str) -> str:
    return body and f"<details><summary>{title}</summary>\n\n{body}\n\n</details>"


def _render_list(items: list[str]) -> str:
    return "\n".join(f"- {item}" for item in items)


def _build_fence(text: str, min_length: int) -> str:
    return "`" * max(min_length, *(len(backticks) + 1 for backticks in re.findall("`*", text)))


def _render_code_block(text: str, language: str) -> str:
    fence = _build_fence(text, 3)
    return f"{fence}{language}\n{text}\n{fence}"


def _render_code_span(text: str) -> str:
    """For text from data and models, which must not be parsed as Markdown."""
    line = truncate_middle(" ".join(text.split()), MAX_CODE_SPAN_CHARS)
    fence = _build_fence(line, 1)
    return f"{fence} {line} {fence}"


def _escape_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>$@!#])", r"\\\1", " ".join(text.split()))
