"""A simulated help desk: logs with thumbs, a student, a judge, and a teacher for both."""

import json
import random
import re

from tests.fakes import ticket_routing

PROMPT = "Answer the customer."
RULE = "End with the next step."
STEP = "Next, restart it."
COMPLAINT = "It never says what I should do next."
DIMENSION = {"name": "Next step", "description": "Does it say what to do next?"}


def generate_logs(count=200, seed=0):
    """Returns logs in which an output is upvoted if and only if it has a next step."""
    rng, rows = random.Random(seed), []
    for n in range(count):
        words, is_upvoted = " ".join(rng.sample(ticket_routing.FILLER, 3)), rng.random() < 0.5
        output = f"Sorry about {words}{' again' * rng.randrange(6)}. {STEP * is_upvoted}".strip()
        rating = {
            "rating": "up" if is_upvoted else "down",
            "comment": "" if is_upvoted else COMPLAINT,
        }
        rows.append({"question": f"My {words} q{n}x", "reply": output, **rating})
    return rows


def generate_graded_outputs(count=150):
    """Returns outputs with human scores on two dimensions. Every third has wrong facts."""
    return [
        {
            "text": f"reply number {index}",
            "tone": 2,
            "facts": 1 if index % 3 == 0 else 3,
            "overall": 2 if index % 3 == 0 else 4,
        }
        for index in range(count)
    ]


def generate_student_response(messages):
    text = ticket_routing.join_messages(messages[:1])
    return "Sorry about that." + f" {STEP}" * (RULE in text) + " Truly." * 9 * ("length" in text)


def build_judge(is_preferred):
    """Returns a judge that applies `is_preferred` only once its rubric has `DIMENSION`."""

    def grade_output(messages):
        if messages[-1]["content"] == "Say OK.":
            return "OK"
        output = messages[-1]["content"].rpartition("Reply: ")[2]
        is_passing = is_preferred(output) or DIMENSION["description"] not in messages[0]["content"]
        rationale = "fine" if is_passing else "no next step"
        step = {"rationale": rationale, "score": 3 if is_passing else 1}
        return json.dumps(
            {"next_step": step, "rating": {"rationale": rationale, "score": int(is_passing)}}
        )

    return grade_output


judge = build_judge(lambda output: STEP in output)
length_judge = build_judge(lambda output: len(output.split()) > 7)


def build_teacher(rule):
    """Returns a teacher that drafts `DIMENSION` from `COMPLAINT`, and patches in `rule`."""

    def propose_edit(messages):
        request = ticket_routing.join_messages(messages)
        propose_edit.asked.append(request)
        if '- "dimensions"' in request:
            return json.dumps({"dimensions": [DIMENSION] * (COMPLAINT in request)})
        has_low_grade = "next_step 1 of 3: no next step" in request and "A judge grades" in request
        return json.dumps({"edits": [{"new": rule}] * has_low_grade})

    propose_edit.asked = []
    return propose_edit


def generate_role_response(messages, teacher=build_teacher(RULE)):  # noqa: B008
    """Responds as the teacher, the judge or the student, according to `messages`."""
    if re.search("Reply with one JSON object|^Say OK", messages[-1]["content"]):
        return teacher(messages)
    return (
        judge(messages)
        if "Reply format" in messages[0]["content"]
        else generate_student_response(messages)
    )
