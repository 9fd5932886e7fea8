"""LangSmith's runs and examples, whose `inputs` and `outputs` wrap every value in an object."""

from strop.datasets.exports.spans import Fields, Span
from strop.datasets.exports.turns import find_chat_columns
from strop.datasets.nested_fields import decode_cell
from strop.datasets.table import DataTable

INPUT_KEYS: tuple[str, ...] = ("inputs",)
OUTPUT_KEYS: tuple[str, ...] = ("outputs",)


def matches_columns(columns: set[str]) -> bool:
    """Returns whether a table with the lowercase `columns` may contain runs, and not examples."""
    return "inputs" in columns and "dataset_id" not in columns


def read_span(fields: Fields) -> Span | None:
    """Returns the run in `fields`, or None if it has no `run_type` and no `generations`."""
    inputs, outputs = decode_cell(fields.get("inputs")), decode_cell(fields.get("outputs"))
    has_generations = isinstance(outputs, dict) and "generations" in outputs
    if not (has_generations or "run_type" in fields or "dotted_order" in fields):
        return None
    match inputs:
        case {"prompts": [str(prompt)]}:  # a completion model
            inputs = prompt
    match decode_cell(fields.get("extra")):
        case {"metadata": {"ls_model_name": model}}:
            pass
        case _:
            model = None
    is_model_call = has_generations or str(fields.get("run_type")).lower() == "llm"
    return Span(inputs or None, outputs, is_model_call, model)


def unwrap_example_fields(table: DataTable) -> DataTable:
    """Returns `table` with each single-field `inputs` or `outputs` object replaced by its value."""
    for column in filter(None, map(table.find_column, ("inputs", "outputs"))):
        cells = [decode_cell(row[column]) for _, row in table.rows if row[column]]
        if not all(isinstance(cell, dict) for cell in cells):
            continue
        keys = {key for cell in cells for key in cell}
        if len(keys) == 1 and column not in find_chat_columns(table):
            [key] = keys
            for _, row in table.rows:
                row[column] = decode_cell(row[column]).get(key) if row[column] else None
    return table
