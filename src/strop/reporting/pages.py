"""Writes the report of a run, a diagnosis or a comparison as one offline HTML file."""

import json
import secrets
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2

from strop.base.text import escape_control_characters, format_count, truncate_middle
from strop.candidates.export import export_messages
from strop.candidates.prompt import Prompt
from strop.chat.messages import format_cell
from strop.datasets.examples import infer_labels
from strop.evaluation.trace import Trace
from strop.reporting.diff import diff_prompts
from strop.reporting.formatting import candidates, comparison, costs, diagnosis, labeling, plan, run
from strop.reporting.html import charts
from strop.reporting.html.confusion import build_confusion_matrix
from strop.reporting.html.edit_attribution import attribute_edits
from strop.reporting.html.images import ImageIndex
from strop.reporting.html.rows import ReportRow, serialize_response, serialize_rows
from strop.reporting.markdown import render_summary
from strop.reporting.run_history import RunHistory, TraceRecord
from strop.storage.run_directory import RunDirectory

TemplateContext = dict[str, Any]

_environment = jinja2.Environment(
    loader=jinja2.PackageLoader("strop.reporting.html"),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
)
_environment.filters |= {
    function.__name__: function for function in (truncate_middle, format_count, format_cell)
}
_environment.globals["formatting"] = {
    module.__name__.rpartition(".")[2]: module
    for module in (candidates, comparison, costs, diagnosis, labeling, plan, run)
}


def write_run_report(directory: RunDirectory) -> Path:
    """Writes report.html and summary.md into `directory`, and returns the path of report.html.

    Raises `StropError` if `directory` contains no run.
    """
    history, splits = RunHistory.from_directory(directory), directory.read_splits()
    result = history.result
    examples_by_split = {"test": splits.test, "validation": splits.val, "training": splits.train}
    rows = [
        ReportRow(example, split, *history.get_arm_traces(example.id))
        for split, examples in examples_by_split.items()
        for example in examples
    ]
    verdict_split = "test" if result else "validation"
    paired_rows = [row for row in rows if row.split == verdict_split and row.is_paired]
    training_ids = {example.number: example.id for example in splits.train}

    def get_slice_trace(error_slice: Mapping[str, Any], row_number: int) -> TraceRecord | None:
        return history.traces.get((error_slice["prompt"], training_ids.get(row_number, -1)))

    context = _build_row_context(history, rows, paired_rows, run.list_arm_names(history))
    if history.original_id:
        context |= _build_diff_context(history)
    if result:
        scored_test = result.get("unreviewed", result)["test"]
        context |= _build_test_context(history, scored_test, result["slices"], paired_rows)
        if history.is_reviewed:  # the breakdown and the rows keep the metric's scores
            chart = charts.build_interval_chart(result["test"], history.verdict_scale)
            context["interval_chart"] = chart
        context["finalist_plot"] = charts.build_finalist_plot(history, result["finalists"])
    page = _render_page(
        "run.html",
        history,
        verdict=run.build_run_verdict(history),
        result=result,
        examples={row.example.id: row.example for row in rows},
        get_slice_trace=get_slice_trace,
        progress_plot=charts.build_progress_plot(history),
        verdict_split=verdict_split,
        **context,
    )
    directory.write_text("summary.md", escape_control_characters(render_summary(history)))
    directory.write_text("report.html", page)
    return directory.path / "report.html"


def write_diagnosis_report(
    path: Path, result: Mapping[str, Any], history: RunHistory, traces: Sequence[Trace]
) -> None:
    """Writes the diagnosis `result`, with its `history` and `traces`, to `path`."""
    rows = [ReportRow(trace.example, "", record := trace.to_json(), record) for trace in traces]
    traces_by_row_number = {row.example.number: row.baseline for row in rows}
    page = _render_page(
        "diagnosis.html",
        history,
        verdict=diagnosis.build_diagnosis_verdict(result, history),
        result=result,
        get_slice_trace=lambda _, row_number: traces_by_row_number[row_number],
        verdict_split="",
        error_rows_by_rule={entry["rule"]: entry["error_rows"] for entry in result["slices"]},
        **_build_row_context(history, rows, [], ["Response"]),
    )
    path.write_text(page, encoding="utf-8")


def write_comparison_report(
    path: Path,
    result: Mapping[str, Any],
    history: RunHistory,
    prompts: Sequence[Prompt],
    traces: tuple[Sequence[Trace], Sequence[Trace]],
    slices: Sequence[Mapping[str, Any]],
) -> None:
    """Writes the comparison `result` of `prompts`, with its `history`, to `path`.

    `traces` and `slices` are those of the two arms in `result["test"]`.
    """
    rows = [
        ReportRow(baseline.example, "", baseline.to_json(), candidate.to_json())
        for baseline, candidate in zip(*traces, strict=True)
    ]
    paired_rows = [row for row in rows if row.is_paired]
    page = _render_page(
        "comparison.html",
        history,
        verdict=comparison.build_comparison_verdict(result, history),
        result=result,
        diff_blocks=diff_prompts(prompts[0], prompts[-1]),
        copy_buttons=[
            button
            for number, name in comparison.rank_prompts(result, history.scale).items()
            for button in _build_copy_buttons(name, prompts[number - 1])
        ],
        verdict_split="",
        **_build_test_context(history, result["test"], slices, paired_rows),
        **_build_row_context(history, rows, paired_rows, comparison.get_tested_arm_names(result)),
    )
    path.write_text(page, encoding="utf-8")


def _build_diff_context(history: RunHistory) -> TemplateContext:
    candidate_id, title = run.select_displayed_candidate(history)
    original, candidate = history.get_prompt(history.original_id), history.get_prompt(candidate_id)
    blocks = diff_prompts(original, candidate)
    edits_by_block, unattributed_edits = attribute_edits(history, candidate_id, blocks)
    shipped = candidate if history.is_candidate_shipped else original
    shipped_name = "the original" if shipped.id == original.id else "the candidate"
    return {
        "diff_title": title,
        "original_prompt": original,
        "candidate_prompt": candidate,
        "diff_blocks": blocks,
        "edits_by_block": edits_by_block,
        "unattributed_edits": unattributed_edits,
        "copy_buttons": _build_copy_buttons(shipped_name, shipped),
    }


def _build_test_context(
    history: RunHistory,
    test: Mapping[str, Any],
    slices: Sequence[Mapping[str, Any]],
    paired_rows: Sequence[ReportRow],
) -> TemplateContext:
    if not test["n"]:
        return {}
    return {
        "test": test,
        "interval_chart": charts.build_interval_chart(test, history.scale),
        "slice_chart": charts.build_slice_chart(test, slices, paired_rows, history.scale),
        "dimension_chart": charts.build_dimension_chart(paired_rows),
    }


def _build_row_context(
    history: RunHistory,
    rows: Sequence[ReportRow],
    paired_rows: Sequence[ReportRow],
    arm_names: Sequence[str],
) -> TemplateContext:
    """`paired_rows` are those `rows` on which the verdict is based."""
    scale, examples = history.scale, [row.example for row in rows]
    threshold = scale.infer_pass_threshold(trace["value"] for row in rows for trace in row.traces)
    arm_count, labels = len(arm_names), infer_labels(examples)
    return {
        "arm_names": arm_names,
        "images": ImageIndex(examples),
        "serialize_response": lambda trace: serialize_response(trace, scale, threshold),
        "row_list": serialize_rows(rows, scale, threshold, arm_count),
        "confusion": build_confusion_matrix(paired_rows, labels, threshold, arm_count),
    }


def _build_copy_buttons(name: str, prompt: Prompt) -> list[tuple[str, str]]:
    """The label of each button, and the JSON that it copies."""
    exports = {name: export_messages(prompt), "its tools": prompt.tools}
    return [
        (label, json.dumps(export, indent=2, ensure_ascii=False))
        for label, export in exports.items()
        if export
    ]


def _render_page(template_name: str, history: RunHistory, **context: Any) -> str:
    template, nonce = _environment.get_template(template_name), secrets.token_hex(12)
    page = template.render(nonce=nonce, history=history, scale=history.scale, **context)
    return escape_control_characters(page.replace("\r\n", "\n"))
