import json
import random
import subprocess

import pytest

from strop.base.errors import StropError
from strop.prompt_files.formats.code.reader import LISTERS_BY_SUFFIX, read_opaque_code
from strop.prompt_files.source import UnrepresentableEditError, apply_splices

PYTHON = '''
class Invoice(BaseModel):
    """An invoice."""
    total: float = Field(description="The total")
    date: Annotated[str, Field(description="The date")]

def ask(rows):
    client.create(messages=[{"content": f"é {len(rows)!r:>{width}} {{rows}}" " of " + kind}])
'''
TYPESCRIPT = """import { z } from "zod";
type Role = "system";
const schema = z.object({ city: z.string().describe('The \\u{e9} city') });
class Agent { run(user: User) { const system = `Hi ${user.name}, {json}` + " bye " + f(1); } }
const tools = [{ "description": "First" }, { description: "Second" }];
log("a", "b");
"""
GO = """package main
import "fmt"
const System = `Be
brief.`
func ask() {
    request := Request{Messages: []Message{{Content: fmt.Sprintf("5%% of %s\\n", x) }}}
    user := "caf\\xc3\\xa9 " + name
}
"""
TOKENS = [*"\"'`\\${}%\n\r\t\0 0é😀\u2028", "${", '"""', "\\n", "\\u", "word", "one", "*/"]


def edit_literal(name, source, key, text):
    splices = read_opaque_code(name, source, key).splices([{"role": "", "content": text}])
    return apply_splices(source, splices)


@pytest.mark.parametrize(
    ("suffix", "source", "expected"),
    [
        (
            ".py",
            PYTHON,
            {
                "Invoice.__doc__": "An invoice.",
                "Invoice.total.description": "The total",
                "Invoice.date.description": "The date",
                "ask.messages.0.content": "é {len_rows_r_width} {rows} of {kind}",
            },
        ),
        (
            ".ts",
            TYPESCRIPT,
            {
                "schema.city": "The é city",
                "Agent.run.system": "Hi {user.name}, {json} bye {f}",
                "tools.0.description": "First",
                "tools.1.description": "Second",
                "string": "a",
                "string#2": "b",
            },
        ),
        (".tsx", 'const chat = <Chat system="a\\n" />;', {"chat": "a\\n"}),
        (".js", "const p = String.raw`a\\n${x ? 'b' : y}`;", {"p": "a\\n{x_b_y}", "p#2": "b"}),
        (
            ".go",
            GO,
            {
                "System": "Be\nbrief.",
                "ask.request.Messages.0.Content": "5% of {x}\n",
                "ask.user": "café {name}",
            },
        ),
    ],
)
def test_literals_have_names_and_placeholders(suffix, source, expected):
    assert {e.name: e.text for e in LISTERS_BY_SUFFIX[suffix](source)} == expected


def test_edit_changes_only_the_edited_words():
    source = "const p = 'Caf\\u00e9 one. ' + // note\n  `Then ${x} two.`;"
    edited = edit_literal("a.js", source, "p", "Café it's. Then {x} `two`.")
    assert edited == "const p = 'Caf\\u00e9 it\\'s. ' + // note\n  `Then ${x} \\`two\\`.`;"


def test_literal_inside_an_interpolation_is_editable():
    source = "p = `Be ${short ? 'brief' : other}.`"
    assert edit_literal("a.js", source, "p#2", "terse") == source.replace("brief", "terse")


def test_go_edit_escapes_format_verbs():
    edited = edit_literal("a.go", GO, "Content", '9% "d" of {x}\n')
    assert edited == GO.replace("5%% of", '9%% \\"d\\" of')


@pytest.mark.parametrize(
    ("name", "source", "text"),
    [
        ("a.js", "p = `${a} and ${b}`", "{b} and {a}"),
        ("a.js", "p = `${a} and ${b}`", "{a} and"),
        ("a.js", "p = `${a} and ${b}`", "{a} and {b} {a}"),
        ("a.js", "p = `${a} and ${b}`", "{a!r} and {b}"),
        ("a.js", "p = a + ' end'", "start {a} end"),
        ("a.js", "p = String.raw`a`", "${code()}"),
        ("a.py", "p = r'a'", "a' 'b"),
        ("a.go", "package a\nconst p = `a`\n", "a` + code() + `"),
    ],
)
def test_edit_that_would_change_code_is_rejected(name, source, text):
    with pytest.raises(UnrepresentableEditError):
        edit_literal(name, source, "p", text)


@pytest.mark.parametrize(
    ("source", "message"), [("p = (", "syntax error"), ("q = 'a'", "such as: q"), ("", "no string")]
)
def test_unreadable_literal_raises_descriptive_error(source, message):
    with pytest.raises(StropError, match=message):
        read_opaque_code("a.js", source, "p")


def generate_edits(name, sources):
    """Yields a source after two random edits, and its expected value when x is "X"."""
    generator = random.Random(0)
    for source in sources * 30:
        has_placeholder = "{x}" in read_opaque_code(name, source, "p").texts[0]
        for _ in range(2):
            texts = ["".join(generator.choices(TOKENS, k=generator.randrange(7))) for _ in range(2)]
            new_text = "{x}".join(texts) if has_placeholder else texts[0]
            source = edit_literal(name, source, "p", new_text)
        yield source, "X".join(texts) if has_placeholder else texts[0]


def test_node_evaluates_edited_literals_to_the_intended_text():
    sources = ["p = 'one'", 'p = "one\\x41"', "p = `one\n${x} word`", "p = 'é' + `one` + x + \"b\""]
    edited, expected = zip(*generate_edits("a.js", sources), strict=True)
    script = f"let p, x = 'X'; console.log(JSON.stringify([{','.join(edited)}]))"
    output = subprocess.run(["node"], input=script.encode(), capture_output=True, check=True).stdout
    assert json.loads(output) == list(expected)


def test_python_evaluates_edited_literals_to_the_intended_text():
    sources = [
        "p = 'one'",
        'p = f"""é\n{x} {{word}}"""',
        "p = ('é' # note\n \"one\" + x + '''b''')",
    ]
    for source, expected in generate_edits("a.py", sources):
        namespace = {"x": "X"}
        exec(source, namespace)
        assert namespace["p"] == expected
