"""The scripts in examples/export reproduce the optimized prompt."""

import json
import subprocess
import sys
from pathlib import Path

import jinja2

import strop
from tests.fakes import ticket_routing

EXAMPLES = Path(__file__).parents[2] / "examples" / "export"


def test_export_scripts_render_optimized_prompt(server, monkeypatch):
    result = strop.optimize(
        ticket_routing.PROMPT + " {% x %}",
        ticket_routing.generate_tickets(60),
        budget=120,
        **server.options,
        out="run",
    )
    assert Path("run/prompt.txt").read_text().strip() == result.prompt.text
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "none")

    def run_script(script, *args):
        return subprocess.check_output(
            [sys.executable, EXAMPLES / script, "run/prompt.json", *args], text=True
        )

    assert run_script("with_openai.py", "text=voucher red t1x") == "billing\n"
    chat = json.loads(run_script("to_promptfoo.py"))
    rendered = [{**m, "content": jinja2.Template(m["content"]).render(text="hi")} for m in chat]
    assert rendered == result.prompt.messages(text="hi")
