"""The descriptions of a response's schema are sent, edited and written back."""

import json
from pathlib import Path

import pydantic
import pytest

import strop
from strop.candidates.prompt import Prompt
from strop.candidates.response_schema import convert_response_format
from strop.storage.manifest import restore_task
from strop.storage.run_directory import RunDirectory
from tests.fakes import ticket_routing
from tests.fakes.prompt_files import ROWS
from tests.fakes.source_files import (
    load_file_task,
    render_files_by_path,
    select_in_process_application,
    write_files,
)

MODELS = '''\
import enum
from typing import Annotated, ClassVar

from pydantic import BaseModel, Field


class Unit(enum.Enum):
    KG = "kg"


class Invoice(BaseModel):
    """An invoice."""

    VERSION: ClassVar[int] = 1
    total: float = Field(description='The total')  # gross
    due_date: Annotated[str, Field(alias="due")]
    note: str | None = None
    items: "list[Item]" = Field(
        default_factory=list,
    )


class Item(BaseModel):
    # The unit is optional.
    unit: Unit
    parent: "Item | None" = Field(None, description="The parent")
'''
TICKET = "from pydantic import BaseModel\n\n\nclass Ticket(BaseModel):\n    team: str\n"
SCHEMA = {
    "type": "object",
    "properties": {
        "team": {"type": "string", "description": "The team"},
        "lines": {"items": {"anyOf": [{"properties": {"sku": {"type": "string"}}}]}},
        "unit": {"$ref": "#/$defs/Unit"},
    },
    "$defs": {"Unit": {"enum": ["kg"]}},
}


class Reply(pydantic.BaseModel):
    team: str = pydantic.Field(description="The team")


def load_schema_task(schema, **options):
    return load_file_task(prompt="Extract.", schema=schema, **options)


def get_descriptions(prompt):
    return {s.name.removeprefix("schema "): s.body for s in prompt.editable if s.role == "schema"}


def describe_every_node(prompt, text):
    for name in get_descriptions(prompt):
        prompt = prompt.rewrite(f"schema {name}", text.replace("NAME", name))
    return prompt


@pytest.mark.parametrize("text", ["NAME.", 'NAME is "a\\b"', 'NAME """\n\n- é {x}\nend"'])
def test_edited_class_has_the_schema_that_was_scored(text):
    write_files({"models.py": MODELS.replace("\n", "\r\n")})
    task = load_schema_task("models.py:Invoice")
    assert get_descriptions(task.prompts[0]) == {
        **dict.fromkeys(["Invoice.due", "Invoice.note", "Invoice.items"], ""),
        **dict.fromkeys(["Item", "Item.unit", "Unit"], ""),
        "Invoice": "An invoice.",
        "Invoice.total": "The total",
        "Item.parent": "The parent",
    }
    candidate = describe_every_node(task.prompts[0], text)
    write_files(render_files_by_path(task, candidate))
    assert load_schema_task("models.py:Invoice").prompts[0].params == candidate.params
    assert Prompt.from_json(json.loads(json.dumps(candidate.to_json()))).id == candidate.id


def test_added_descriptions_match_file_formatting():
    write_files({"models.py": MODELS, "ticket.py": TICKET})
    task = load_schema_task("models.py:Invoice")
    lines = render_files_by_path(task, describe_every_node(task.prompts[0], "X"))[
        "models.py"
    ].split("\n")
    assert [line for line in lines if line not in MODELS.split("\n")] == [
        '    """X"""',
        '    """X"""',
        "    total: float = Field(description='X')  # gross",
        '    due_date: Annotated[str, Field(alias="due", description="X")]',
        '    note: str | None = Field(default=None, description="X")',
        '        description="X",',
        '    """X"""',
        '    unit: Unit = Field(description="X")',
        '    parent: "Item | None" = Field(None, description="X")',
    ]
    task = load_schema_task("ticket.py:Ticket")
    assert render_files_by_path(task, task.prompts[0].rewrite("schema Ticket.team", "X")) == {
        "ticket.py": TICKET.replace("Model\n", "Model, Field\n").replace(
            "str", 'str = Field(description="X")'
        )
    }


def test_description_without_its_own_literal_is_frozen_with_a_warning():
    text = """\
from pydantic import BaseModel, Field
from .parts import Address

TEXT, OPTIONS = "Shared", {}

class Base(BaseModel):
    name: str = Field(description="The name")

class Child(Base):
    pass

class Order(Base):
    constant: str = Field(description=TEXT)
    formatted: str = Field(description="{}".format(TEXT))
    unpacked: str = Field(**OPTIONS)
    computed: str = TEXT
    child: Child
    address: Address
"""
    parts = TICKET.replace("Ticket", "Address")
    write_files({"shop/__init__.py": "", "shop/parts.py": parts, "shop/order.py": text})
    events = []
    task = load_schema_task("shop/order.py:Order", on_event=events.append)
    assert {*get_descriptions(task.prompts[0])} == {
        "Order",
        "Order.child",
        "Order.address",
        "Child",
    }
    [warning] = [event["text"] for event in events if event["kind"] == "warning"]
    assert "Order.constant" in warning


@pytest.mark.parametrize(
    ("document", "key"),
    [
        (SCHEMA, ""),
        ({"type": "json_schema", "json_schema": {"name": "reply", "schema": SCHEMA}}, ""),
        ({"formats": {"reply": SCHEMA}}, ":formats.reply"),
    ],
)
def test_json_schema_is_sent_and_written_back(document, key):
    write_files({"reply.json": json.dumps(document, indent=2)})
    task = load_schema_task(f"reply.json{key}")
    [prompt] = task.prompts
    assert prompt.params["response_format"]["json_schema"] == {"name": "reply", "schema": SCHEMA}
    expected_names = ["reply", "reply.team", "reply.lines", "reply.lines.sku", "Unit"]
    assert list(get_descriptions(prompt)) == expected_names
    candidate = describe_every_node(prompt, 'NAME "é"')
    write_files(render_files_by_path(task, candidate))
    assert load_schema_task(f"reply.json{key}").prompts[0].params == candidate.params


def test_class_object_is_sent_as_the_sdk_sends_it(server):
    options = {"student": "openai/gpt-4.1-mini", "base_url": server.url}
    strop.evaluate("Route.", ROWS[:2], schema=Reply, **options)
    assert server.requests[-1]["response_format"] == convert_response_format(Reply)
    assert [file.key for file in load_schema_task(Reply).prompt_files] == ["Reply"]
    generated_class = pydantic.create_model("Generated", team=str)
    task = load_schema_task(generated_class)
    assert (task.prompt_files, len(get_descriptions(task.prompts[0]))) == ([], 2)


@pytest.mark.parametrize(
    ("options", "expected_error"),
    [
        ({"schema": "ticket.py"}, "ticket.py:CLASS. It has: Ticket"),
        ({"schema": "ticket.py:Tickt"}, "Ticket"),
        ({"schema": "a.ts:schema"}, "FILE.json"),
        ({"schema": {"type": "string"}}, "properties"),
        ({"schema": 3}, "got 3"),
        ({"schema": SCHEMA, "student_params": {"response_format": {}}}, "only one"),
    ],
)
def test_invalid_schema_raises(options, expected_error):
    write_files({"ticket.py": TICKET})
    with pytest.raises(strop.StropError, match=expected_error):
        load_schema_task(**options)


def test_search_edits_only_the_schema_and_a_stored_run_imports_no_module(optimize, server):
    write_files({"ticket.py": f"open('imported', 'w').close()\n{TICKET}"})
    edit = {"section": "schema Ticket.team", "new": ticket_routing.RULE}
    teacher = ticket_routing.build_patch_teacher([edit])
    server.model = lambda messages: (
        ticket_routing.route_ticket(
            [{"content": json.dumps(server.requests[-1].get("response_format"))}, *messages]
        )
        if messages[-1]["content"] != "Say OK."
        else "OK"
    )
    result = optimize(
        schema="ticket.py:Ticket",
        freeze=["instructions"],
        student="openai/gpt-4.1-mini",
        base_url=server.url,
        teacher=teacher,
        concurrency=1,
        budget=150,
    )
    Path("imported").unlink()
    restore_task(RunDirectory(result.run), {"teacher": teacher}, trust=False)
    strop.apply(result.run)
    assert f'Field(description="{ticket_routing.RULE}")' in Path("ticket.py").read_text()
    assert strop.apply(result.run)["already_applied"]
    assert not Path("imported").exists()


def test_application_with_only_a_schema_is_optimized_without_importing_it(optimize, monkeypatch):
    select_in_process_application(monkeypatch)
    write_files({"ticket.py": f"import uninstalled_dependency\n{TICKET}"})
    edit = {"section": "schema Ticket.team", "new": ticket_routing.RULE}
    teacher = ticket_routing.build_patch_teacher([edit])
    result = optimize(None, schema="ticket.py:Ticket", teacher=teacher, budget=150)
    assert [section.role for section in result.prompt.editable] == ["schema", "schema"]
    assert result.prompt.params == {}
    strop.apply(result.run)
    assert f'Field(description="{ticket_routing.RULE}")' in Path("ticket.py").read_text()
