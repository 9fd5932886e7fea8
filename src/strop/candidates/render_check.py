"""Renders a template for every row in a subprocess, under a timeout and a memory limit.

No edit changes a template's code, so one that passes here is safe for the entire run.
"""

import faulthandler
import functools
import json
import subprocess
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from strop.base import limits
from strop.base.errors import StropError
from strop.candidates.templates import SYNTAXES

if TYPE_CHECKING:
    from strop.candidates.prompt import Prompt


def check_rendering(prompt: Prompt, rows: Iterable[tuple[int, Mapping[str, Any]]]) -> None:
    """Raises `StropError` if `prompt` cannot be rendered for one of the numbered `rows`.

    A program's prompts are skipped, since the program supplies their values.
    """
    if prompt.is_substitution_only or prompt.stages:
        return
    defaults = dict(prompt.defaults)
    cases = [(f"row {number}", defaults | prompt.select_input_values(row)) for number, row in rows]
    _render_in_subprocess(json.dumps([prompt.turns, cases]))


def check_demo_rendering(prompt: Prompt) -> None:
    """Raises `StropError` if a demonstration of `prompt` cannot be rendered within the limits.

    Reading a prompt's text renders its demonstrations, with the template of its last turn.
    """
    for stage in prompt.by_stage.values() if prompt.demos else ():
        role, text, syntax = stage.replace_demos(()).turns[-1]
        if stage.demos and not SYNTAXES[syntax].is_substitution_only(text):
            cases = [("a demonstration", dict((*stage.defaults, *d.values))) for d in stage.demos]
            _render_in_subprocess_cached(json.dumps([[(role, text, syntax)], cases]))


def _render_in_subprocess(request: str) -> None:
    command = [sys.executable, "-P", "-m", __name__, str(limits.MAX_RENDER_SECONDS)]
    process = subprocess.run(command, input=request.encode(), capture_output=True, check=False)
    if process.returncode:
        case, _, error = process.stdout.decode().rpartition("\0")[2].partition("\n")
        timeout = f"It takes over {limits.MAX_RENDER_SECONDS} seconds, and may loop without end."
        raise StropError(f"The prompt cannot be rendered for {case or 'row 1'}. {error or timeout}")


_render_in_subprocess_cached = functools.lru_cache(maxsize=256)(_render_in_subprocess)


def _render_cases(
    templates: Sequence[Sequence[str]],
    cases: Sequence[tuple[str, Mapping[str, Any]]],
    timeout_seconds: float,
) -> None:
    if sys.platform == "linux":
        import resource

        used_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
        resource.setrlimit(resource.RLIMIT_DATA, (used_bytes + limits.MAX_RENDER_BYTES,) * 2)
    for case, values in cases:
        sys.stdout.buffer.write(f"\0{case}\n".encode())
        sys.stdout.buffer.flush()
        faulthandler.dump_traceback_later(timeout_seconds, exit=True)
        try:
            messages = [
                SYNTAXES[syntax].render_messages(role, text, values)
                for role, text, syntax in templates
            ]
            if len(str(messages)) > limits.MAX_RENDERED_CHARS:
                raise StropError(f"It comes to over {limits.MAX_RENDERED_CHARS:,} characters.")
        except (StropError, MemoryError) as error:
            sys.stdout.buffer.write((str(error) or "It takes too much memory.").encode())
            sys.exit(1)


if __name__ == "__main__":
    templates, cases = json.loads(sys.stdin.buffer.read())
    _render_cases(templates, cases, float(sys.argv[1]))
