"""Template syntax inference, message roles, and errors for unreadable files."""

from pathlib import Path

import pytest

import strop
from tests.fakes import ticket_routing
from tests.fakes.prompt_files import ROWS, build_messages, capture_requests, write_prompt_file

CUSTOMER_ROWS = [{"customer": "Ann", "text": "hi", "label": "billing"}]


@pytest.mark.parametrize(
    ("file", "text", "row", "expected"),
    [
        ("p.txt", "At ${company}: ${text}", {"company": "Acme"}, "At Acme: hi"),
        ("p.txt", "Costs $5: $text", {}, "Costs $5: hi"),
        ("p.jinja2", "# user:\n{{text}}\n", {}, "hi"),
        ("p.md", "{% if vip %}VIP {% endif %}{{text}}", {"vip": "FALSE"}, "hi"),
        ("p.md", "{% if vip %}VIP {% endif %}{{text}}", {"vip": True}, "VIP hi"),
        ("p.md", '{{ note | default("-") }} {{text}}', {"note": None}, "- hi"),
        ("p.j2", "{% for t in tags %}{{t}};{% endfor %}{{text}}", {"tags": '["a", "b"]'}, "a;b;hi"),
        (
            "p.j2",
            "{% if n > 2 %}{{n}}{% endif %}{% if z == '01' %}!{% endif %}{{text}}",
            {"n": "10", "z": "01"},
            "10!hi",
        ),
        (
            "p.j2",
            "{{ user.name.upper() }} {{ user['id'] }} {{text}}",
            {"user": {"name": "a", "id": 1}},
            "A 1 hi",
        ),
        ("p.txt", 'Say {{"team": "x"}} for {text}', {}, 'Say {"team": "x"} for hi'),
        ("p.txt", 'Say {"a": {"b": 1}} for {text}', {}, 'Say {"a": {"b": 1}} for hi'),
        ("p.txt", "Say {team} for {text}", {}, "Say {team} for hi"),
        (
            "p.txt",
            "{price:.2f} {order[id]} {text}",
            {"price": "3", "order": {"id": 7}},
            "3.00 7 hi",
        ),
        ("p.txt", "{{input.question}} {{text}}", {"input": '{"question": "Why?"}'}, "Why? hi"),
    ],
)
def test_template_syntax_is_inferred_and_rendered(file, text, row, expected):
    Path(file).write_text(text)
    assert capture_requests(file, [{"text": "hi", "label": "billing", **row}]) == [
        build_messages(("user", expected))
    ]


def test_code_without_column_name_is_sent_as_text_with_warning():
    write_prompt_file("p.txt", "Explain ${HOME}.\n{{text}}")
    with pytest.warns(UserWarning, match=r"\$\{HOME\} is sent as text"):
        [[message]] = capture_requests("p.txt", ROWS[:1])
    assert message["content"].startswith("Explain ${HOME}.")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("app.py:SYSTEM_PROMPT", 'SYSTEM_PROMPT = "Serve {customer}."'),
        (
            "app.py:P",
            'P = "Serve {customer}."\n{"role": "system", "content": P.format(customer=c)}',
        ),
        ("system.md", "Serve {customer}."),
        ("p.yaml", "system: Serve {customer}."),
    ],
)
def test_system_prompt_with_placeholder_is_followed_by_input(name, text):
    write_prompt_file(name, text)
    assert capture_requests(name, CUSTOMER_ROWS) == [
        build_messages(("system", "Serve Ann."), ("user", "hi"))
    ]


def test_user_template_is_sent_and_never_edited(optimize):
    text = f'SYSTEM = "{ticket_routing.PROMPT}"\nUSER = "{{{{x}}}} Ticket: {{text}}"\n'
    Path("app.py").write_text(text)
    messages = capture_requests(
        "app.py:SYSTEM", CUSTOMER_ROWS, user_prompt_file="app.py:USER", template="format"
    )
    assert messages == [
        build_messages(("system", ticket_routing.PROMPT), ("user", "{x} Ticket: hi"))
    ]
    Path("app.py").write_text(text := text.replace("{{x}} ", ""))
    result = optimize(Path("app.py:SYSTEM"), user_prompt_file="app.py:USER", budget=150)
    assert strop.apply(result.run).changed
    namespace = {}
    exec(Path("app.py").read_text(), namespace)
    expected = build_messages(("system", namespace["SYSTEM"]), ("user", "Ticket: hi"))
    assert (result.prompt.messages(text="hi"), namespace["USER"]) == (expected, "Ticket: {text}")


@pytest.mark.parametrize(
    ("name", "text", "expected_error"),
    [
        ("p.txt", "Pay ${region} for {{text}}", "--template dollar for .* or --template plain"),
        ("p.md", "{{#if region}}Hi{{/if}} {{text}}", "cannot render"),
        ("p.yaml", "- {role: user, content: 'At ${company}: ${text}'}", "company.* is no column"),
        ("p.yaml", "name: x\nnotes: The text.", r"p\.yaml:NAME.*notes"),
        ("p.yaml", "- role: user\n content: x", "not valid YAML"),
        ("p.yaml", "providers: [a]\nprompts: [One, Two]", r"prompts\.0"),
        ("p.yaml", "providers: [a]\nprompts: [file://chat.json]", "chat.json. Name that file"),
        ("p.yaml:sytem", "system: Hi", "Did you mean 'system'"),
        ("p.yaml", "- {role: system, content: 'file://a.md'}", "takes a message from a.md"),
        ("p.json", '[{"role": "user", "content": {{ text | dump }}}]', "template around JSON"),
        ("p.txt", "version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        ("p.toml", "a = 'Hi'", r"p\.toml:NAME. It has: a"),
        ("p.py", "A = 'Hi'", "Its strings are: A"),
        ("p.py", "A = 1", "has no string that is assigned"),
        ("p.toml", "a = 1", "has no string value"),
        ("p.yaml", "a: 1", "has no string value"),
        ("p.txt", "Route: %s", "--template percent or --template plain"),
        ("p.py:A", "A = '10% off: %s'\nA % text", "neither doubled nor a field"),
        ("p.py:A", "A = '%(text)s %s'\nA % f()", "both named and positional"),
        ("p.py:A", "A = '%s %s %s %s'\nA % f()", "--input once for each field"),
        ("p.py:A", "A = f'{B} {{text}}'\nA.format(text=1)", "a second time"),
        ("p.yaml", "max_tokens: many\nprompt: Hi", "max_tokens in p.yaml must be an integer"),
        ("p.prompty", "---\ntools: ${file:../t.json}\n---\nHi", "outside its directory"),
        ("p.py:A", "A = 'Hi'\nA += open('ran', 'w').name", "more than once"),
        ("p.py:A", 'A = f\'{open("ran", "w")}\'', "built by code"),
        ("p.rs:A", "const A = `Hi`", "cannot read a prompt"),
        ("p.j2", "{% if x %}{{text}}", "not a valid jinja template"),
        ("p.j2", "{% include 'other' %}", "another file"),
        ("p.j2", "{{ text.__class__.__mro__[1] }}{{ 1 + 1 }}", "no column|unsafe"),
        ("p.j2", "{{ (text | string).__class__.mro() }}", "unsafe"),
        ("p.j2", "{% if label %}Yes{% endif %}{{text}}", "right answer"),
        ("p.j2", "{{ text * 10 ** 10 }}", "Memory"),
        ("p.prompty", "---\ntemplate: {format: mustache}\n---\nHi", "Mustache"),
        (
            "p.prompty",
            "---\nmodel: {parameters: {tools: '${file:t.json}'}}\n---\nHi",
            r"Cannot read .*t\.json",
        ),
        (
            "p.yaml",
            "a0: &a0 [x, x]\n"
            + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(99)),
            "expands to over",
        ),
        ("p.yaml", "[" * 100_000, "nest"),
    ],
    ids=lambda value: value[:30],
)
def test_invalid_file_raises_before_any_request(server, name, text, expected_error):
    write_prompt_file(name, text)
    with pytest.raises(strop.StropError, match=expected_error):
        strop.evaluate(Path(name), ROWS[:2], **server.options, target="label")
    assert (server.requests, Path("ran").exists()) == ([], False)
