"""The built-in metrics score outputs as documented."""

import json
import os
import random

import pytest
from sklearn.metrics import f1_score

import strop
from strop.datasets.examples import Example
from strop.datasets.table import Row
from strop.metrics.inference import infer_metric
from strop.metrics.registry import build_builtin_metric
from tests.fakes import ticket_routing
from tests.fakes.data_files import build_rows, evaluate_scripted_outputs


def compute_score(output, target, metric_name=None, extract=None):
    """Returns the reported score of `output`, for a dataset in which every target is `target`."""
    examples = [Example(n, n + 1, Row(), target, f"row {n}", n) for n in range(2)]
    metric = build_builtin_metric(metric_name or infer_metric(examples, "label"), examples, extract)
    return metric.sign * metric.compute_total([metric.score(output, examples[0])])


@pytest.mark.parametrize(
    ("metric", "output", "target", "expected"),
    [
        ("exact", " Positive.\n", "positive", 1),
        ("exact", "not spam", "spam", 0),
        ("exact", "C", "C++", 0),
        ("label", "I'd call it Spam, really", "spam", 1),
        ("label", "spammy", "spam", 0),
        ("qa-exact", "The Eiffel Tower!", "eiffel tower", 1),
        ("token-f1", "red apple pie", "apple pie", 0.8),
        ("number", "3 + 4 makes $1,207.50.", "1207.5", 1),
        ("number", "It is -5", "5", 0),
        ("number", "10-5", "5", 0),
        ("number", "none", "5", 0),
        ("choice", "A good guess. The answer is (B).", "(B)", 1),
        ("choice", "b", "(B)", 1),
        ("choice", "A cat", "(A)", 0),
        ("json", 'Sure: ```{"a": "X", "b": 3}```', '{"a": "x", "b": 2}', 0.5),
        ("json", "no", '{"a": null}', 0),
        ("choice", "(A) is wrong. **Answer**: (C)", "(A)", 0),
        ("choice", "(A) is wrong. **Answer**: (C)", "(C)", 1),
        ("choice", "The correct option is B.", "(B)", 1),
        ("choice", "Answer: I think (B)", "(B)", 1),
        ("choice", "Answer: A. On second thought, the answer is D", "(D)", 1),
        ("choice", "**Final answer:**\n\nB", "(B)", 1),
        ("choice", "The answer is A because cats purr.", "(A)", 1),
        ("choice", "(B), since (A) is too small", "(B)", 1),
        ("choice", "It is not (A) but (B).", "(B)", 1),
        ("choice", "(A) is wrong, so (B).", "(B)", 1),
        ("choice", "I pick option C", "(C)", 1),
        ("choice", r"\boxed{C}", "(C)", 1),
        ("choice", "答案是B", "(B)", 1),
        ("choice", "(A) or (B)", "(A)", 0),
        ("choice", "Answer: A or B", "(A)", 0),
        ("choice", "(A) is wrong.", "(A)", 0),
        ("choice", "Options: (A) cat (B) dog", "(A)", 0),
        ("choice", "I do not know", "(I)", 0),
        ("choice", "e.g. a cat", "(E)", 0),
        ("choice", "I think it is C.", "C", 1),
        ("choice", "I'd go with **D**", "D", 1),
        ("choice", "Surely B is correct.", "B", 1),
        ("choice", "It can't be C.", "C", 0),
        ("choice", "It is C or D.", "C", 0),
        ("choice", "Oranges hold vitamin C.", "C", 0),
        (None, "ANSWER: B", "B", 1),
        (None, "So 12.", "Ann has 3 bags of 4, and 3 * 4 = 12 apples.\n#### 12", 1),
        (None, "Ann has 3 bags of 4.\n#### 7", "Ann has 3 bags of 4.\n#### 12", 0),
        (None, "1000000", "1,000,000", 1),
        (None, "{}", "{}", 1),
        (None, "<answer>yes</answer>", "<answer>yes</answer>", 1),
        ("number", "123456789012346", "123456789012345", 0),
        ("json", '{"city": "x", "zip": 1, "state": "y"}', '{"city": "x"}', 1 / 3),
        ("json", '{"city": "x", "zip": null}', '{"city": "x"}', 1),
        ("json", '{"a": {"b": 1, "c": 2}}', '{"a": {"b": 1}}', 0.5),
        ("json", '{"a": 1}', "{}", 0),
        ("mae", "1e300", "4", 1),
        ("number", "I rate it 1 out of 5", "5", 0),
        ("number", "I rate it 1 out of 5", "1", 1),
        ("number", "4/5", "5", 0),
        ("number", "4/5", "4", 1),
        ("number", "4/5", "0.8", 1),
        ("number", "3/4", "3", 0),
        ("number", "1/0", "1", 0),
        ("number", "2 on a scale of 1 to 5", "2", 1),
        ("number", "\u20135", "5", 0),
        ("number", "\u20135", "-5", 1),
        ("number", "minus 5", "5", 0),
        ("number", "-$5", "-5", 1),
        ("number", r"\boxed{1{,}000}", "1000", 1),
        ("number", r"\boxed{\frac{1}{2}} after 3 steps", "3", 0),
        ("number", r"$\frac{1}{2}$", "0.5", 1),
        ("number", "1e-3", "0.001", 1),
        ("number", r"1.5 \times 10^{3}", "1500", 1),
        ("number", "1\u202f000", "1000", 1),
        ("number", "5 million", "5", 0),
        ("number", "2.5 million", "2500000", 1),
        ("number", "12 cm^2", "12", 1),
        ("number", "The answer is 42. I checked it 3 times.", "42", 1),
        ("number", "The answer is 6 * 7 = 42", "42", 1),
        ("number", "42 (6 times 7)", "42", 1),
        ("number", "It is 4, not 5", "5", 0),
        ("number", "4 or 5", "5", 0),
        ("number", "Seven.", "7", 1),
        ("number", "No one knows", "1", 0),
        ("number", "一共\uff15个", "5", 1),
        ("mae", "4/5", "4", 0),
        (
            None,
            "SELECT name FROM users WHERE age < 5 ORDER BY name ASC LIMIT the_usual_limit",
            "SELECT name FROM users WHERE age > 5 ORDER BY name ASC LIMIT the_usual_limit",
            13 / 14,
        ),
        (
            None,
            "It changed by 15 dollars over the last quarter of the financial year",
            "It changed by -1.5 dollars over the last quarter of the financial year",
            24 / 29,
        ),
        (
            None,
            "Bob owes Ann ten dollars for the lunch that they had last Tuesday",
            "Ann owes Bob ten dollars for the lunch that they had last Tuesday",
            11 / 13,
        ),
        (None, '["b",  "a"]', '["a", "b"]', 1),
        (None, "b,a", "a, b", 1),
        (None, "- B\n- a", "a, b", 1),
        (None, "a, b, c", "a, b", 0.8),
        (None, "[]", "[]", 1),
        (None, "", "[]", 0),
        (None, "[2, 1]", "[1, 2]", 0),
        ("json", '{"a": true}', '{"a": 1}', 0),
        ("json", '{"a": 2.0}', '{"a": 2}', 1),
        ("json", 'First {"a": 1}, but no: {"a": 2}', '{"a": 2}', 1),
        ("json", '{"a": ["y", "x"]}', '{"a": ["x", "y"]}', 1),
        ("json", '{"a": ["x", "y"]}', '{"a": ["x"]}', 0.5),
        ("json", '{"a": {"b": 1, "c": 0}}', '{"a": {"b": 1, "c": 2}}', 0.5),
        ("label", "这是账单问题", "账单", 1),
        ("exact", "账单。", "账单", 1),
        ("label", "It is not spam", "spam", 0),
        ("token-f1", "我们明天在公司见面", "我们今天在公司见面", 8 / 9),
        ("rouge-l", "我们明天在公司见面", "我们今天在公司见面", 8 / 9),
        ("rouge-l", "मैं घर जाता हूँ", "मैं घर आता हूँ", 0.75),
        ("qa-exact", "NYC", '["New York", "NYC"]', 1),
        ("exact", "Boston", '["New York", "NYC"]', 0),
        ("exact", "<thinking>spam?</thinking>\n<answer>ham</answer>", "ham", 1),
        ("exact", "[THINK]spam?[/THINK]ham", "ham", 1),
        ("exact", "spam?</think>ham", "ham", 1),
        (
            "exact",
            "<|channel|>analysis<|message|>spam?<|end|><|channel|>final<|message|>ham",
            "ham",
            1,
        ),
        ("label", "<reasoning>It may be spam", "spam", 0),
        ("rouge-l", "le café est froid", "le café est chaud", 0.75),
    ],
)
def test_builtin_metric_scores_output(metric, output, target, expected):
    assert compute_score(output, target, metric) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("extract", "output"),
    [(r"Answer: (\w+)", "Hmm. Answer: yes, then"), ("$.a[1].b", '{"a": [0, {"b": "yes"}]}')],
)
def test_extract_option_selects_answer(extract, output):
    rows = build_rows({"text": ["first", "second"], "label": ["yes", "yes"]})
    assert evaluate_scripted_outputs(rows, [output, output], extract=extract)[0] == 1
    assert compute_score("yes", "yes", extract=extract) == 0


def test_meteor_matches_synonyms():
    try:
        score = compute_score("the auto stopped", "the car stopped", "meteor")
    except strop.StropError as error:
        if "CI" in os.environ:  # .ci/run installs WordNet
            raise
        pytest.skip(str(error))
    assert score == pytest.approx(1 - 0.5 / 27)


def test_demonstration_uses_one_accepted_answer(optimize):
    rows = [
        {**row, "label": [row["label"], "either"]} for row in ticket_routing.generate_tickets(90)
    ]
    result = optimize(data=rows, metric="exact", teacher=lambda messages: "", allow_row_demos=True)
    demonstration_outputs = {
        d["answer"] for event in result.events("candidate") for d in event["prompt"]["demos"]
    }
    assert demonstration_outputs == {"billing", "shipping"}


def test_json_metric_scores_by_item_and_reports_path(optimize):
    items = [{"name": f"part {n}", "qty": n} for n in range(5)]
    output = json.dumps(
        {"items": [{**item, "qty": 9} if item["qty"] == 2 else item for item in items[::-1]]}
    )
    rows = [{"text": f"row {n}", "label": {"items": items}} for n in range(40)]
    trace = optimize(data=rows, student=lambda messages: output).events("traces")[0]["traces"][0]
    assert (trace["value"], trace["feedback"]) == (0.9, "Wrong fields: items[2].qty.")


def test_label_metric_uses_last_stated_label():
    rows = [{"text": f"row {n}", "label": label} for n, label in enumerate(["ham", "ham", "spam"])]
    output = "It looks like spam at first. Final answer: ham"
    assert strop.evaluate(
        "?", rows, student=lambda _: output, metric="label"
    ).score == pytest.approx(2 / 3)


def test_label_count_limit_is_enforced():
    def evaluate_labels(count):
        rows = [{"text": f"c{n}", "label": f"kind {n}"} for n in range(count)]
        return strop.evaluate(
            "?", rows, student=lambda m: f"It is kind {m[-1]['content'][1:]}.", metric="label"
        )

    assert evaluate_labels(500).score == 1
    with pytest.raises(strop.StropError, match="the limit is 2,000"):
        evaluate_labels(2001)


def test_set_and_similarity_match_scikit_learn_and_rouge():
    rng, vocabulary = random.Random(0), list("abcdefg")
    predictions, references = (
        [rng.sample(vocabulary, rng.randint(1, 5)) for _ in range(60)] for _ in range(2)
    )

    def compute_mean_score(metric, separator):
        rows = [
            {"text": separator.join(s), "label": separator.join(w)}
            for s, w in zip(predictions, references, strict=True)
        ]
        return strop.evaluate(
            "?", rows, student=lambda m: m[-1]["content"], metric=metric, on_event=id
        ).score

    matrices = (
        [[tag in row for tag in vocabulary] for row in tag_lists]
        for tag_lists in (references, predictions)
    )
    assert compute_mean_score("set", ", ") == pytest.approx(f1_score(*matrices, average="samples"))
    assert compute_mean_score("similarity", " ") == pytest.approx(
        compute_mean_score("rouge-l", " ")
    )


@pytest.mark.parametrize("metric", ["choice", "number", "label", "set", "json", "similarity"])
@pytest.mark.parametrize("fragment", ["(", "[1,", '{"', "1,", "answer: ", "not ", " ", "<answer>"])
def test_long_malformed_output_scores_near_zero(metric, fragment):
    assert compute_score(fragment * 20_000 + "?", '{"a": 7}', metric) < 0.1
