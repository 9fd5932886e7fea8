"""Runs an exported prompt as it was scored: python with_openai.py RUN/prompt.json column=value"""

import json
import sys
from pathlib import Path

import openai

import strop

path, *pairs = sys.argv[1:]
exported = json.loads(Path(path).read_text(encoding="utf-8"))
response = openai.OpenAI().chat.completions.create(
    model=exported["student"].partition("/")[2],
    messages=strop.load_prompt(path).messages(dict(pair.split("=", 1) for pair in pairs)),
    extra_body=exported["params"],
)
print(response.choices[0].message.content)
