"""Images in a column are sent as images, and read only from the data's directory."""

import base64
import json
from pathlib import Path

import pytest

import strop
from tests.fakes import ticket_routing
from tests.fakes.data_files import (
    evaluate_constant_output,
    record_evaluation,
)
from tests.fakes.http_server import build_completion, build_error_response

PROMPT = "Say whether the picture is light or dark."


RULE = "Grey counts as dark."


SHADES = {"white": "light", "black": "dark", "grey": "dark"}


def build_image_bytes(n):
    return f"{list(SHADES)[n % 3]} {n}".encode()


def encode_image(n):
    return base64.b64encode(build_image_bytes(n)).decode()


def write_image(n):
    Path(f"{n}.png").write_bytes(build_image_bytes(n))
    return f"{n}.png"


def build_data_url(n):
    return f"data:image/png;base64,{encode_image(n)}"


CAPTION = {"type": "text", "text": "Look."}


CELL_BUILDERS = {
    "path": write_image,
    "paths": lambda n: json.dumps([write_image(n)]),
    "data URL": build_data_url,
    "part": lambda n: {"type": "image_url", "image_url": {"url": build_data_url(n)}},
    "parts in a CSV cell": lambda n: json.dumps([CAPTION, CELL_BUILDERS["part"](n)]),
    "part with a path": lambda n: [
        CAPTION,
        {"type": "image_url", "image_url": {"url": write_image(n)}},
    ],
    "Responses": lambda n: [{"type": "input_image", "image_url": build_data_url(n)}],
    "Anthropic": lambda n: [
        {
            "type": "image",
            "source": {"type": "base64", "media_type": "image/png", "data": encode_image(n)},
        }
    ],
    "chat": lambda n: [{"role": "user", "content": [CAPTION, CELL_BUILDERS["part"](n)]}],
}


def build_image_rows(cell_format, count=90):
    labels = list(SHADES.values())
    return [{"input": CELL_BUILDERS[cell_format](n), "label": labels[n % 3]} for n in range(count)]


def get_parts(body, kind):
    contents = (m["content"] for m in body["messages"])
    all_parts = (p for c in contents for p in (c if isinstance(c, list) else [{"text": c}]))
    return [part[kind] for part in all_parts if kind in part]


def decode_images(body):
    return [
        base64.b64decode(image["url"].split(",")[1]).decode()
        for image in get_parts(body, "image_url")
    ]


def handle_request(body):
    if body["model"] == "teacher":
        return build_completion(json.dumps({"edits": [{"new": RULE}]}))
    shade = decode_images(body)[0].split()[0]
    has_rule = RULE in "".join(get_parts(body, "text"))
    return build_completion("light" if shade == "grey" and not has_rule else SHADES[shade])


@pytest.fixture
def model_options(server):
    server.generate_response = handle_request
    return {**server.options, "teacher": "openai/teacher"}


def test_images_are_sent_to_student_and_teacher(server, optimize, model_options):
    result = optimize(PROMPT, build_image_rows("chat"), **model_options, budget=300)
    assert result.verdict == "improved"
    assert not any("base64" in text for body in server.requests for text in get_parts(body, "text"))
    teacher_request = next(b for b in server.requests if "Labelled rows" in get_parts(b, "text")[0])
    images = decode_images(teacher_request)
    assert 6 < len(images) == len(set(images)) <= 20
    splits = map(json.loads, (result.run / "examples.jsonl").read_text().splitlines())
    training_ids = {row["id"] for row in splits if row["split"] == "train"}
    assert {int(text.split()[1]) for text in images} <= training_ids


def test_prompty_file_sends_image_part():
    Path("shade.prompty").write_text(f"system:\n{PROMPT}\n\nuser:\n{{{{photo}}}}\n")
    photo = CELL_BUILDERS["part"](0)
    assert strop.load_prompt("shade.prompty").messages(photo=photo) == [
        {"role": "system", "content": PROMPT},
        {"role": "user", "content": [photo]},
    ]


def test_image_name_is_not_used_as_slice_feature(model_options):
    """One image recurs and is always wrong, so its name would define a slice."""
    data = [
        {"input": build_data_url(2 if n % 3 == 2 else n), "id": n, "note": f"n{n}", "label": label}
        for n, label in enumerate([*SHADES.values()] * 30)
    ]
    diagnosis = strop.diagnose(
        PROMPT, data, input=["input", "note"], **model_options | {"teacher": None}
    )
    assert diagnosis.slices
    assert not any("mentions" in data_slice.rule for data_slice in diagnosis.slices)


def test_text_only_teacher_receives_no_images(server, optimize, model_options):
    def reject_images(body):
        if body["model"] == "teacher" and decode_images(body):
            return build_error_response(400, "image_url is only supported by certain models.")
        return None

    server.intercept = reject_images
    result = optimize(PROMPT, build_image_rows("path"), **model_options, budget=300)
    assert result.verdict == "improved"
    assert any("takes no images" in event["text"] for event in result.events("warning"))


def test_part_path_outside_data_directory_is_rejected(server, model_options):
    Path("data").mkdir()
    part = {"type": "image_url", "image_url": {"url": f"../{write_image(0)}"}}
    ticket_routing.write_csv("data/rows.csv", [{"input": json.dumps([part]), "label": "light"}])
    with pytest.raises(strop.StropError, match=r"row 2: the image \.\./0\.png is outside"):
        strop.evaluate(PROMPT, "data/rows.csv", **model_options)
    assert not server.requests


@pytest.mark.parametrize(
    "prompt", ["Name it.", "Name it: {{photo}} Be brief.", "{% if photo %}{{photo}}{% endif %}"]
)
def test_image_path_column_is_sent_without_file_names(prompt):
    Path("set/photos").mkdir(parents=True)
    Path("set/photos/cat.PNG").write_bytes(b"pixels")
    data = ticket_routing.write_csv("set/rows.csv", [{"photo": "photos\\cat.PNG", "label": "cat"}])
    [messages] = record_evaluation(data, prompt, lambda m: "cat").requests
    url = "data:image/png;base64," + base64.b64encode(b"pixels").decode()
    assert {"type": "image_url", "image_url": {"url": url}} in messages[-1]["content"]
    assert "cat" not in json.dumps(messages)


@pytest.mark.parametrize(
    ("path", "cause"), [("../private.png", "is outside"), ("gone.png", "no image")]
)
def test_missing_or_outside_image_is_rejected(path, cause):
    Path("set").mkdir()
    for name in ("set/a.png", "private.png"):
        Path(name).write_bytes(b"pixels")
    data = ticket_routing.write_csv(
        "set/rows.csv", [{"photo": p, "label": "a"} for p in ("a.png", path)]
    )
    with pytest.raises(strop.StropError, match=f"row 3: .*{cause}"):
        record_evaluation(data, student=lambda m: "a")


@pytest.mark.parametrize("cell_format", CELL_BUILDERS)
def test_each_image_cell_format_is_sent_as_image_part(cell_format):
    _, [messages] = evaluate_constant_output(build_image_rows(cell_format, 1), "light", PROMPT)
    assert decode_images({"messages": messages}) == ["white 0"]
    assert "base64" not in "".join(get_parts({"messages": messages}, "text"))
