"""CPU time and memory of `label` and `generate`, in a fresh process with start-up included."""

import argparse
import asyncio
import json
import os
import random
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from aiohttp import web

PROMPT = "Route the ticket to alpha or beta."
WORDS = [f"{a}{b}{c}" for a in "bcdfghklmn" for b in "aeiou" for c in ("lo", "ra", "nu", "ti")]
API_SCRIPTS = {
    "label": "strop.label(prompt, argument, **options)",
    "generate": "strop.generate(prompt, count=int(argument), **options)",
}
API_PREAMBLE = """
import sys, strop
prompt, argument, url, out = sys.argv[1:]
options = {"teacher": "openai/m", "base_url": url, "out": out}
"""


def build_answer(request: str) -> dict[str, object]:
    """Returns the scripted teacher's answer. It mislabels 2% of the rows, at random."""
    rng = random.Random(request)
    if '- "answers"' in request:
        rows = re.findall(r'<row number="(\d+)">(.*?)</row>', request)
        labels = (
            (n, ("alpha", "beta")[(len(text) + (rng.random() < 0.02)) % 2]) for n, text in rows
        )
        return {"answers": [{"row": int(number), "label": label} for number, label in labels]}
    if '- "cases"' in request:
        lines = re.findall(r"^\d+\. ", request, re.MULTILINE)
        return {"cases": [{"text": " ".join(rng.sample(WORDS, 12))} for _ in lines]}
    return {"boundaries": ["alpha or beta"], "questions": [{"question": "Alpha?", "rows": [1]}]}


async def handle_chat(request: web.Request) -> web.Response:
    body = json.loads(await request.read())
    text = json.dumps(build_answer(body["messages"][-1]["content"]))
    choice = {"message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
    return web.json_response({"choices": [choice]})


def measure_process(arguments: list[str], directory: Path) -> tuple[float, float]:
    """Returns the CPU seconds and the peak megabytes, with an empty cache."""
    with tempfile.TemporaryDirectory(dir=directory) as cache:
        env = {**os.environ, "STROP_CACHE_DIR": cache, "STROP_PROJECT_DIR": cache}
        process = subprocess.Popen([sys.executable, *arguments], env=env, stdout=subprocess.DEVNULL)
        _, process.returncode, usage = os.wait4(process.pid, 0)
    assert process.returncode == 0
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def measure_commands(count: int, url: str, directory: Path) -> None:
    data, out, rng = directory / "data.jsonl", directory / "out.csv", random.Random(0)
    texts = (" ".join(rng.sample(WORDS, 12)) for _ in range(count))
    rows = (
        {"text": text, "label": ("alpha", "beta")[len(text) % 2] if index < 16 else None}
        for index, text in enumerate(texts)
    )
    data.write_text("".join(json.dumps(row) + "\n" for row in rows))
    flags = ["--prompt", PROMPT, "--teacher", "openai/m", "--base-url", url, "--out", str(out)]
    for command, arguments in {"label": [str(data)], "generate": ["--count", str(count)]}.items():
        script = API_PREAMBLE + API_SCRIPTS[command]
        clients = {
            f"strop {command}": ["-m", "strop", command, *arguments, *flags],
            f"strop.{command}": ["-c", script, PROMPT, arguments[-1], url, str(out)],
        }
        for name, client in clients.items():
            seconds, megabytes = measure_process(client, directory)
            assert out.read_text(encoding="utf-8").count('"model"') >= count - 16
            out.unlink()
            print(f"{name}, {count:,} rows: {seconds:.1f} s of CPU, {megabytes:.0f} MB", flush=True)


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", nargs="*", type=int, default=[1000, 10_000, 100_000])
    counts, app = parser.parse_args().counts, web.Application()
    app.router.add_post("/v1/chat/completions", handle_chat)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    url = f"http://127.0.0.1:{runner.addresses[0][1]}/v1"
    with tempfile.TemporaryDirectory() as directory:
        for count in counts:
            await asyncio.to_thread(measure_commands, count, url, Path(directory))
    await runner.cleanup()


if __name__ == "__main__":
    asyncio.run(main())
