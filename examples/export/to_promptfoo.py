"""Prints a promptfoo prompt file: python to_promptfoo.py RUN/prompt.json > chat.json

promptfoo takes a JSON list of messages, and renders each with Nunjucks. `{{column}}` means the
same there. Any other template syntax is plain text to Strop, so it is escaped here.
"""

import json
import re
import sys

import strop

prompt = strop.load_prompt(sys.argv[1])
syntax = re.compile(r"\{\{\s*(" + "|".join(map(re.escape, prompt.inputs)) + r")\s*\}\}|\{[{%#]|#\}")


def escape_for_nunjucks(match):
    return "{{" + (re.sub(r"\W", "_", match[1]) if match[1] else repr(match[0])) + "}}"


messages = [
    {**m, "content": syntax.sub(escape_for_nunjucks, m["content"])} for m in prompt.template
]
print(json.dumps(messages, indent=2))
