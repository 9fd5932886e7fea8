"""Rated logs become a judge, and that judge becomes the metric of another prompt."""

import json
import re
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

import strop
from strop.base.events import EventEmitter
from strop.tasks.loader import load_task
from strop.tasks.options_loader import load_options
from tests.fakes import support_logs, ticket_routing
from tests.fakes.support_logs import COMPLAINT, PROMPT, RULE

LOGS = support_logs.generate_logs(80)
EVALUATION_OPTIONS = {
    "student": support_logs.generate_student_response,
    "judge": support_logs.judge,
}


def align_judge(data=LOGS, prompt=None, **options):
    defaults = {"student": support_logs.judge, "teacher": support_logs.build_teacher("")}
    return strop.optimize(prompt, data, feedback="comment", out="judge", **defaults | options)


def optimize_prompt_with_judge(judge_path, data=LOGS, prompt=PROMPT, **options):
    defaults = EVALUATION_OPTIONS | {"teacher": support_logs.build_teacher(RULE), "rounds": 1}
    return strop.optimize(prompt, data, metric=f"judge:{judge_path}", **defaults | options)


def load_alignment_task(data):
    return load_task(load_options({"data": data, "feedback": "comment"}), EventEmitter())


def read_question_ids(run_directory, *splits):
    lines = (Path(run_directory) / "examples.jsonl").read_text().splitlines()
    examples = (example for example in map(json.loads, lines) if example["split"] in splits)
    return {re.search(r"q\d+x", example["text"])[0] for example in examples}


@pytest.fixture(scope="module")
def alignment(tmp_path_factory):
    """One alignment run: its directory, its events and its teacher's requests."""
    directory = tmp_path_factory.mktemp("alignment")
    teacher, events = support_logs.build_teacher(""), []
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.chdir(directory)
        monkeypatch.setenv("STROP_PROJECT_DIR", str(directory))
        monkeypatch.setenv("XDG_STATE_HOME", str(directory / "state"))
        align_judge(teacher=teacher, on_event=events.append, no_cache=True)
    return SimpleNamespace(path=directory / "judge", events=events, requests=teacher.asked)


def test_cli_aligns_judge_and_optimizes_prompt(server, cli):
    server.model = support_logs.generate_role_response
    ticket_routing.write_csv("logs.csv", LOGS)
    flags = ["optimize", "logs.csv", *server.flags, "--json"]
    assert cli(*flags, "--feedback", "comment", "--out", "judge").exit_code == 0
    alignment_request_count = len(server.requests)
    result = cli(*flags, "--prompt", PROMPT, "--metric", "judge:judge").json
    assert result["verdict"] == "improved"
    assert RULE in result["messages"][0]["content"]
    judge = result["test"]["judge"]
    assert (judge["agreement"], judge["only_longer"]) == (1, False)
    assert judge["n"] == len(read_question_ids("judge", "test")) == result["test"]["n"]
    assert judge["words"] == {"before": 3, "after": 6}
    assert result["usage"]["grader"]["calls"] > 0
    test_ids = read_question_ids(result["run"], "test")
    assert not test_ids & read_question_ids("judge", "train", "val")
    assert COMPLAINT not in json.dumps(server.student_requests)
    student_inputs = [
        body["messages"][-1]["content"]
        for body in server.requests[alignment_request_count:]
        if body["messages"][0]["role"] == "system" and PROMPT in body["messages"][0]["content"]
    ]
    assert student_inputs
    assert all(re.fullmatch(r"My [\w ]+", text) for text in student_inputs)


def test_length_biased_judge_withholds_verdict():
    judge_path = align_judge(support_logs.generate_logs(), student=support_logs.length_judge).run
    teacher = support_logs.build_teacher("Answer at length.")
    data = support_logs.generate_logs(40, seed=1)
    result = optimize_prompt_with_judge(
        judge_path, data, teacher=teacher, judge=support_logs.length_judge
    )
    assert result.test.after > result.test.before
    assert (result.verdict, result.shipped) == ("unproven", "original")
    assert result.test.judge.only_longer
    assert "only got longer" in result.next
    assert result.test.judge.agreement < 0.9


def test_rubric_is_drafted_from_training_comments_only(alignment):
    rubric = next(event["rubric"] for event in alignment.events if event["kind"] == "rubric")
    assert [dimension["name"] for dimension in rubric["dimensions"]] == ["next_step"]
    question_ids = set(re.findall(r"q\d+x", alignment.requests[0]))
    assert question_ids
    assert question_ids <= read_question_ids(alignment.path, "train")


def test_teacher_reads_comments_and_no_target(alignment):
    teacher = support_logs.build_teacher(RULE)
    optimize_prompt_with_judge(alignment.path, teacher=teacher)
    assert COMPLAINT in teacher.asked[0]
    assert "Right answer" not in teacher.asked[0]


def test_slices_use_judge_dimensions(alignment):
    def omit_step_from_every_third_response(messages):
        index = int(re.search(r"q(\d+)x", messages[-1]["content"])[1])
        return support_logs.STEP * (index % 3 > 0) + " Hi."

    options = EVALUATION_OPTIONS | {"student": omit_step_from_every_third_response}
    options["metric"] = f"judge:{alignment.path}"
    diagnosis = strop.diagnose(PROMPT, LOGS[:60], **options)
    assert diagnosis.slices[0].rule == "the judge finds next_step lacking"
    dimensions = strop.evaluate(PROMPT, LOGS[:3], **options).dimensions
    assert dimensions == {"next_step": pytest.approx(2 / 3)}


def convert_to_chat_log(row):
    turns = {"system": "Old.", "user": f"Ticket: {row['question']}", "assistant": row["reply"]}
    messages = [{"role": role, "content": text} for role, text in turns.items()]
    return {"messages": messages, "thumbs": row["rating"] == "up", "comment": row["comment"]}


def test_chat_logs_align_judge_for_plain_and_templated_prompts():
    def generate_thumbs_grade(messages):
        return support_logs.judge(messages).replace('"rating"', '"thumbs"')

    chat_logs = list(map(convert_to_chat_log, LOGS))
    align_judge(chat_logs, student=generate_thumbs_grade)
    templated_prompt = [
        {"role": "system", "content": "Be kind."},
        {"role": "user", "content": "Ticket: {{text}}"},
    ]
    for prompt in (PROMPT, templated_prompt):
        events = []
        options = {"judge": generate_thumbs_grade, "on_event": events.append}
        result = optimize_prompt_with_judge("judge", chat_logs, prompt, **options)
        plan = next(event for event in events if event["kind"] == "plan")
        assert (result.verdict, plan["target"]) == ("improved", None)
        test_ids = read_question_ids(result.run, "test")
        assert not test_ids & read_question_ids("judge", "train", "val")


@pytest.mark.parametrize(
    ("upvote", "downvote"),
    [
        ("\U0001f44d\U0001f3fd", "\U0001f44e"),
        ("THUMBS_UP", "thumbs-down"),
        ("+1", "-1"),
        ("TRUE", "FALSE"),
        ("Good!", "bad."),
    ],
)
def test_binary_rating_variants_map_to_scale_bounds(upvote, downvote):
    rows = [row | {"rating": upvote if row["rating"] == "up" else downvote} for row in LOGS[:20]]
    rows[0]["rating"] = "n/a"
    task = load_alignment_task(rows)
    expected_grades = [int(row["rating"] == "up") for row in LOGS[1:20]]
    assert task.rubric.grade.scale == (0, 1)
    assert [float(example.target) for example in task.examples] == expected_grades


def test_user_prompt_seeds_judge():
    result = align_judge(prompt="Be strict.\nAsked: {{question}}\nReply: {{reply}}")
    assert result.original.text.startswith("Be strict.")
    assert result.original.text.count("Reply format") == 1
    assert result.test.before == 1


def test_feedback_column_in_labelled_task_is_sent_only_to_teacher(optimize):
    comment = "Vouchers are money."
    rows = [row | {"why": comment} for row in ticket_routing.generate_tickets(90)]
    teacher, student_requests = ticket_routing.build_patch_teacher([ticket_routing.RULE]), []

    def record_request_and_route_ticket(messages):
        student_requests.append(ticket_routing.join_messages(messages))
        return ticket_routing.route_ticket(messages)

    result = optimize(
        data=rows, feedback="why", teacher=teacher, student=record_request_and_route_ticket
    )
    assert result.verdict == "improved"
    assert comment in teacher.asked[0]
    assert comment not in "".join(student_requests)


@pytest.mark.parametrize(
    ("corrupt_row", "message"),
    [
        (lambda row: row | {"rating": "up"}, "every rating is the same"),
        (lambda row: row | {"rating": "so-so"}, "Name the column of ratings"),
        (lambda row: row | {"rating": "meh"} if "q7x" in row["question"] else row, "row 8.*'meh'"),
        (lambda row: {k.replace("reply", "b"): v for k, v in row.items()}, "graded output last"),
        (lambda row: {k: v for k, v in row.items() if k != "comment"}, "no column 'comment'"),
    ],
)
def test_invalid_logs_are_rejected(corrupt_row, message):
    with pytest.raises(strop.StropError, match=message):
        load_alignment_task(list(map(corrupt_row, LOGS)))


def test_judge_file_is_self_contained_and_quotes_no_example(alignment):
    shutil.copy(alignment.path / "prompt.json", "judge.json")
    assert not re.search(r"q\d+x", Path("judge.json").read_text())
    unseen_rows = [{"text": row["question"] + " new"} for row in LOGS[:40]]
    assert optimize_prompt_with_judge("judge.json", unseen_rows).verdict == "improved"


def test_judge_training_examples_are_excluded_from_tests(alignment):
    training_ids = read_question_ids(alignment.path, "train", "val")
    training_rows = [row for row in LOGS if row["question"].split()[-1] in training_ids]
    with pytest.raises(strop.StropError, match="aligned on nearly all"):
        optimize_prompt_with_judge(alignment.path, training_rows)
    with pytest.raises(strop.StropError, match="aligned on test row"):
        optimize_prompt_with_judge(alignment.path, test=training_rows[:20])
    options = EVALUATION_OPTIONS | {"metric": f"judge:{alignment.path}"}
    with pytest.warns(UserWarning, match="on which the judge was aligned"):
        comparison = strop.compare(PROMPT, RULE, LOGS, **options)
    assert (comparison.verdict, comparison.test.judge.agreement) == ("improved", 1)
    assert comparison.test.n == len(LOGS) - len(training_ids)


def test_judge_with_custom_endpoint_requires_endpoint_or_model(server):
    server.model = support_logs.generate_role_response
    align_judge(student="openai/judge", base_url=server.url)

    def compare_prompts(**options):
        options |= {"student": support_logs.generate_student_response, "metric": "judge:judge"}
        return strop.compare(PROMPT, RULE, support_logs.generate_logs(8, seed=1), **options)

    with pytest.raises(strop.StropError, match="--judge-base-url"):
        compare_prompts()
    assert compare_prompts(judge_base_url=server.url).test.judge.agreement == 1
    assert compare_prompts(judge="openai/other", base_url=server.url).test.judge.agreement is None


def test_prompt_file_without_judge_metadata_is_rejected(alignment):
    prompt_file = json.loads((alignment.path / "prompt.json").read_text())
    del prompt_file["judge"]
    Path("prompt.json").write_text(json.dumps(prompt_file))
    with pytest.raises(strop.StropError, match="contains no judge"):
        optimize_prompt_with_judge(".")


def test_judge_without_valid_grades_stops_run(alignment):
    with pytest.raises(strop.StropError, match="gives no"):
        optimize_prompt_with_judge(
            alignment.path, support_logs.generate_logs(), judge=lambda messages: "Nice."
        )


def test_long_drafted_rubric_remains_rewritable():
    dimensions = [{"name": name, "description": "Is it clear? " * 20} for name in "abc"]
    teacher = ticket_routing.build_patch_teacher({"dimensions": dimensions}, ["Be strict."])
    align_judge(teacher=teacher, rounds=1)
    assert "you may rewrite it freely" in teacher.asked[1]
