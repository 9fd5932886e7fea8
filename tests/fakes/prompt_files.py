"""A prompt file in each format, and a reference renderer that uses the format's own library."""

import json
import re
import runpy
import string
import tomllib
from pathlib import Path

import jinja2
import prompty
import yaml

import strop
from strop.base.events import EventEmitter
from strop.tasks.loader import load_task
from strop.tasks.options_loader import load_options
from tests.fakes import ticket_routing

ROWS = ticket_routing.generate_tickets(60)
POLICY = f'{ticket_routing.PROMPT} Be brief: one word is enough, and it\'s "best" in lower case.'
HEAD, TAIL = POLICY.split(" one word ")
TAIL = f"one word {TAIL}"


def build_messages(*pairs):
    return [{"role": role, "content": text} for role, text in pairs]


def substitute_text(messages, row):
    def substitute_content(text):
        return re.sub(r"\{\{ ?text ?\}\}", lambda _: row["text"], text)

    return [{**message, "content": substitute_content(message["content"])} for message in messages]


def render_nunjucks(text, row):
    return jinja2.Template(text, keep_trailing_newline=True).render(row)


def load_yaml(path):
    return yaml.safe_load(Path(path).read_text("utf-8-sig"))


def read_text(path):
    return Path(path).read_text("utf-8-sig")


def render_prompty(path, row):
    Path("plain.prompty").write_text(read_text(path), "utf-8")  # it does not skip a byte order mark
    messages = prompty.prepare(prompty.load("plain.prompty"), row)
    return build_messages(*((message.role, message.parts[0].value) for message in messages))


def build_user_messages(text):
    return build_messages(("user", text))


# Each case has the --prompt-file argument, the file's text, and the reference renderer.
FILES = {
    "a YAML list": (
        "p.yaml",
        f"# The router.\n- role: system  # policy\n  content: |\n    {HEAD}\n\n    {TAIL}\n"
        "# The ticket.\n- content: '{{text}}'\n  role: user\n",
        lambda path, row: substitute_text(load_yaml(path), row),
    ),
    "YAML that folds": (
        "p.yml",
        f"temperature: 0\nmessages:\n  - role: system\n    content: >-\n"
        f"      {HEAD}\n      {TAIL}\n\n"
        '  - {role: user, content: "{{text}}"}\n',
        lambda path, row: substitute_text(load_yaml(path)["messages"], row),
    ),
    "GitHub's": (
        "route.prompt.yml",
        "name: Router\nmodel: openai/gpt-4.1-mini\nmodelParameters:\n  maxTokens: 50\nmessages:\n"
        f"  - role: system\n    content: {ticket_routing.PROMPT}\n      Be brief.\n"
        "  - role: user\n    content: '{{text}}'\n"
        "testData:\n  - text: a secret test\n    expected: billing\n",
        lambda path, row: substitute_text(load_yaml(path)["messages"], row),
    ),
    "promptfoo's list": (
        "chat.yaml",
        f"- system: '{ticket_routing.PROMPT} It''s for {{{{ region | upper }}}}.'\n"
        "- user: '{{text}}'\n",
        lambda path, row: build_messages(
            *(
                (role, render_nunjucks(text, row))
                for m in load_yaml(path)
                for role, text in m.items()
            )
        ),
    ),
    "promptfoo's config": (
        "promptfooconfig.yaml",
        f"providers:\n  - id: openai:gpt-4.1-mini\n"
        f"    config: {{temperature: 0}}\nprompts:\n  - |\n    {HEAD}\n"
        "    {% if region == 'north' %}Be warm.{% endif %}\n    {{text}}\ntests: []\n",
        lambda path, row: build_user_messages(render_nunjucks(load_yaml(path)["prompts"][0], row)),
    ),
    "prompty": (
        "p.prompty",
        "---\nname: Router\nmodel:\n  id: gpt-4.1-mini\n  options:\n    temperature: 0\ninputs:\n"
        "  - name: company\n    kind: string\n    default: Acme\n---\n"
        f"system:\nYou work for {{{{company}}}}. {HEAD}\n{TAIL}\n\n"
        "{% for n in [1, 2] %}\nuser:\nHello {{ n }}.\nassistant:\nHi.\n{% endfor %}\n"
        "user:\n{{text}}\n",
        render_prompty,
    ),
    "prompty with no logic": (
        "P.PROMPTY",
        f"---\nname: Router\n---\nsystem:\n{POLICY}\n\nuser:\n{{{{text}}}}\n",
        render_prompty,
    ),
    "Markdown": (
        "p.md",
        f"---\ntemperature: 0\n---\n\n# Task\n{HEAD}\n\n# Style\n{TAIL}\n\nTicket: {{{{text}}}}\n",
        lambda path, row: substitute_text(
            build_user_messages(read_text(path).split("---", 2)[2].strip()), row
        ),
    ),
    "text": (
        "p.txt",
        f"{POLICY}\nTicket: {{text}}",
        lambda path, row: build_user_messages(read_text(path).strip().format(**row)),
    ),
    "Jinja": (
        "p.j2",
        f"{{# The router. #}}\n{HEAD}\n{{%- if region != 'east' %}}\n{TAIL}\n{{% endif %}}\n"
        '{{ text | default("") }}\n',
        lambda path, row: build_user_messages(jinja2.Template(read_text(path)).render(row)),
    ),
    "a JSON list": (
        "p.json",
        json.dumps(
            build_messages(("system", f"{POLICY} Caf\u00e9."), ("user", "{{text}}")), indent=2
        ),
        lambda path, row: substitute_text(json.loads(read_text(path)), row),
    ),
    "a JSON text": (
        "app.json:router.prompt",
        json.dumps({"key": "a secret test", "router": {"prompt": f"{POLICY}\n${{text}}"}}),
        lambda path, row: build_user_messages(
            string.Template(json.loads(read_text(path))["router"]["prompt"]).substitute(row)
        ),
    ),
    "a YAML text": (
        "app.yaml:prompts.route",
        f'prompts:\n  route: "{ticket_routing.PROMPT}\\n\\\n'
        '    Ticket: {text}"  # live\n  a: Hi.\n',
        lambda path, row: build_user_messages(load_yaml(path)["prompts"]["route"].format(**row)),
    ),
    "TOML": (
        "app.toml:route.text",
        f'# Prompts.\n[route]\ntext = """\n{HEAD} \\\n  {TAIL}\n{{{{text}}}}"""  # live\nn = 1\n',
        lambda path, row: substitute_text(
            build_user_messages(tomllib.loads(read_text(path))["route"]["text"]), row
        ),
    ),
    "TOML in single quotes": (
        "app.toml:text",
        f"old = '{ticket_routing.PROMPT} {{text}}'\ntext = '{ticket_routing.PROMPT} {{text}}'\n",
        lambda path, row: build_user_messages(tomllib.loads(read_text(path))["text"].format(**row)),
    ),
    "Python's format": (
        "app.py:PROMPT",
        f'import textwrap\n\nKEY = "a secret test"\n'
        f'PROMPT = textwrap.dedent(\n    """\\\n    {HEAD}\n'
        '    Never reply {{"team": "x"}}.\n    Ticket: {text}\n    """\n).strip()  # live\n',
        lambda path, row: build_user_messages(runpy.run_path(path)["PROMPT"].format(**row)),
    ),
    "an f-string": (
        "app.py:prompt",
        f'COMPANY = "Caf\u00e9"\n\n\ndef prompt(text, region):\n'
        f'    return (\n        f"{{COMPANY}}: "\n'
        f'        "{HEAD} "\n'
        f'        f\'Never reply {{{{"team": "x"}}}} in {{region!r}}.\\n{{text}}\'\n    )\n',
        lambda path, row: build_user_messages(
            runpy.run_path(path)["prompt"](row["text"], row["region"])
        ),
    ),
    "Python's Template": (
        "app.py:Router.PROMPT",
        f"from string import Template\n\n\n"
        f"class Router:\n    PROMPT = Template(r'{HEAD} $$5. $text')\n",
        lambda path, row: build_user_messages(
            runpy.run_path(path)["Router"].PROMPT.substitute(row)
        ),
    ),
}


def run_python_file(path, row):
    return runpy.run_path(path)["build_messages"](**row)


def define_python_file(literal, expression, imports=""):
    """Returns a case whose `build_messages` renders `literal` with `expression`."""
    text = (
        f"{imports}PROMPT = {literal}\n\n\ndef build_messages(text, region, **_):\n"
        f'    return [{{"role": "user", "content": {expression}}}]\n'
    )
    return "app.py:PROMPT", text, run_python_file


def define_text_file(placeholder, render):
    """Returns a text file case, which does not reveal that the application uses `render`."""
    return (
        "p.txt",
        f"{HEAD} {placeholder}",
        lambda path, row: build_user_messages(render(read_text(path).strip(), row)),
    )


# More substitution methods, in the same form as FILES.
SUBSTITUTION_FILES = {
    "% with one argument": define_python_file(f'"{HEAD} 5%% are urgent. %s"', "PROMPT % text"),
    "% with a tuple": define_python_file(f"'''%s: {HEAD}\n%r'''", "PROMPT % (text, region)"),
    "% with a dict": define_python_file(f'"{HEAD} %(text)s"', 'PROMPT % {"text": text}'),
    "replace": define_python_file(f'"{HEAD} {{text}}"', 'PROMPT.replace("{text}", text)'),
    "chained replace": define_python_file(
        f'r"""<<REGION>> {HEAD} [text]"""',
        'PROMPT.replace("<<REGION>>", region).replace("[text]", text)',
    ),
    "format with adjacent literals": define_python_file(
        f"""(\n    "{HEAD} "  # policy\n    'Be kind. '\n    # input\n    "{{text}}"\n)""",
        "PROMPT.format(text=text)",
    ),
    "Template.substitute": define_python_file(
        f'"{HEAD} Pay $$5. $text"',
        "Template(PROMPT).substitute(text=text)",
        "from string import *\n",
    ),
    "Jinja in Python": define_python_file(
        f'"{HEAD} {{{{ text }}}}"', "jinja2.Template(PROMPT).render(text=text)", "import jinja2\n"
    ),
    "a text file, by format": define_text_file("{text}", str.format_map),
    "a text file, by replace": define_text_file(
        "{text}", lambda text, row: text.replace("{text}", row["text"])
    ),
    "a text file, by replace of $text": define_text_file(
        "$text", lambda text, row: text.replace("$text", row["text"])
    ),
    "a text file, by %": define_text_file("%(text)s", lambda text, row: text % row),
    "a text file, by Jinja": define_text_file("{{ text }}", render_nunjucks),
}


def write_prompt_file(location, text):
    """Writes `text` to the file of `location`, FILE or FILE:NAME, and returns its path."""
    path = Path(location.partition(":")[0])
    path.write_bytes(text.encode())
    return path


def write_case(case, encode=str):
    """Writes the file of `case`, and returns its location, its path and its renderer."""
    location, text, render = (FILES | SUBSTITUTION_FILES)[case]
    path = write_prompt_file(location, encode(text))
    return location, path, lambda row: render(str(path), row)


def load_file_prompt(location):
    """Returns the `PromptFile` at `location`, and its prompt as a run would parse it."""
    task = load_task(load_options({"prompt_file": location, "data": ROWS[:2]}), EventEmitter())
    return task.prompt_files[0], task.prompts[0]


def capture_requests(location, rows=ROWS[:2], **options):
    """Returns the messages that `strop.evaluate` sends to the student for each of `rows`."""
    requests = []

    def record_request(messages):
        requests.append(messages)
        return "billing"

    strop.evaluate(Path(location), rows, student=record_request, concurrency=1, **options)
    return requests
