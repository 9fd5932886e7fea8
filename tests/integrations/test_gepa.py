"""A GEPA adapter runs as a Strop program."""

from gepa.adapters.default_adapter.default_adapter import DefaultAdapter
from gepa.core.adapter import EvaluationBatch

from strop.integrations import gepa
from tests.fakes import ticket_routing


def test_adapter_is_optimized_and_resumed():
    teacher_requests = []

    def record_teacher_request(messages):
        teacher_requests.append(messages[0]["content"])
        return ticket_routing.teacher(messages)

    items = [
        {"input": r["text"], "answer": r["label"], "additional_context": {}}
        for r in ticket_routing.generate_tickets()
    ]
    seed = {"system_prompt": ticket_routing.PROMPT}
    options = {
        "adapter": DefaultAdapter(ticket_routing.route_ticket),
        "teacher": record_teacher_request,
        "out": "run",
    }
    best, result = gepa.optimize(seed, items[:90], items[90:120], **options)
    assert (best, result.verdict) == (
        {"system_prompt": f"{ticket_routing.PROMPT}\n{ticket_routing.RULE}"},
        "improved",
    )
    assert "The correct answer is 'billing'" in teacher_requests[0]
    assert gepa.optimize(seed, items[:90], items[90:120], **options)[0] == best


class TemplateAdapter:
    """A GEPA adapter that fills its candidate's placeholders itself."""

    def __init__(self):
        self.candidates = []

    def evaluate(self, batch, candidate, capture_traces=False):
        self.candidates.append(candidate)
        text = candidate["hint"] + candidate["main"].replace("{input}", batch[0]["input"])
        output = ticket_routing.route_ticket([{"content": text}])
        return EvaluationBatch([output], [float(output == batch[0]["answer"])], [None])

    def make_reflective_dataset(self, candidate, batch, components):
        return {}


def test_candidate_texts_are_passed_verbatim():
    seed = {"main": ' Route {input} for {query}, as {"a": 1} or {{b}}.\n', "hint": ""}
    edits = [
        {"old": " for {query}", "new": ""},
        {"section": "hint/instructions", "new": ticket_routing.RULE},
    ]
    items = [
        {"input": row["text"], "answer": row["label"]} for row in ticket_routing.generate_tickets()
    ]
    adapter = TemplateAdapter()
    best, _ = gepa.optimize(
        seed, items, adapter=adapter, teacher=ticket_routing.build_patch_teacher(edits), budget=200
    )
    assert adapter.candidates[0] == seed
    assert best == {**seed, "hint": ticket_routing.RULE}
    assert {candidate["main"] for candidate in adapter.candidates} == {seed["main"]}
