"""The API's keywords, as an editor and a type checker see them."""

import inspect
import re
from pathlib import Path

import mypy.api

import strop

PROGRAM = """\
import strop
from pathlib import Path

strop.optimize("p", "d.csv", student="openai/x", freeze="Legal", out=Path("run")).verdict
strop.compare("a", "b", data="d.csv", margin=0.02, student=lambda messages: "")
strop.resume("run", trust=True, budget="$5")
strop.optimize("p", "d.csv", studnet="openai/x")
strop.evaluate("p", "d.csv", max_tokens="few")
"""


def test_mypy_rejects_misspelt_or_mistyped_keyword(monkeypatch):
    Path("program.py").write_text(PROGRAM)
    monkeypatch.setenv("MYPYPATH", str(Path(strop.__file__).parents[1]))
    # Checking the dependencies takes over a minute, and the signatures do not use their types.
    flags = ["--strict", "--no-site-packages", "--follow-imports=silent"]
    report, _, _ = mypy.api.run([*flags, "program.py"])
    assert re.findall(r"program.py:(\d+): error", report) == ["7", "8"]


def test_help_lists_the_keywords():
    names = list(inspect.signature(strop.optimize).parameters)
    assert names[:2] == ["prompt", "data"]
    assert {"student", "budget", "on_event"} <= set(names)
