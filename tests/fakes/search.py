"""Scripted models and helpers for tests of the search and its objectives."""

import json

from tests.fakes import ticket_routing


def force_best_prompt(search, prompt):
    """Makes `prompt` the best prompt of `search` without validation, which no strategy can do."""
    if prompt.id not in search.history.change_descriptions:
        search.history.record_candidate(prompt, "forced", [search.best], {})
    search.validator._best = prompt


def return_empty_response(messages):
    return ""


def route_ticket_with_rule(messages, has_rule=True):
    """Routes the ticket as if the prompt had the rule, or lacked it."""
    rule_message = {"content": ticket_routing.RULE * bool(has_rule)}
    return ticket_routing.route_ticket([rule_message, *messages])


def route_ticket_from_demos(messages):
    """Routes vouchers correctly only if a demonstration has one."""
    return route_ticket_with_rule(messages, any("voucher" in m["content"] for m in messages[1:-1]))


def build_repair_teacher(*edits):
    """Returns a teacher that responds with `edits` in order, and records requests in `asked`."""

    def propose_repair(messages):
        propose_repair.asked.append(messages[0]["content"])
        edit = edits[min(len(propose_repair.asked), len(edits)) - 1]
        fields = edit if isinstance(edit, dict) else {"instruction": edit}
        return json.dumps({"reason": "why", **fields})

    propose_repair.asked = []
    return propose_repair
