"""A simulated teacher that labels and writes tickets, and otherwise proposes the planted rule."""

import json
import re

from tests.fakes import ticket_routing

LABELS = {"invoice": "billing", "parcel": "shipping", "voucher": "billing"}
QUESTION = "Are vouchers billing?"


def hide_labels(rows, labeled_count):
    return [row | {"label": ""} if n >= labeled_count else row for n, row in enumerate(rows)]


def find_rows(request):
    return re.findall(r'<row number="\d+">(.*?)</row>', request, re.DOTALL)


def find_exemplars(request):
    return re.findall(r"<example>\n(.*?)\n<", request, re.DOTALL)


class LabelingTeacher:
    """`label_row(text, vote_index, request)` returns a label. `requests` records every request."""

    def __init__(self, label_row=None):
        self.label_row = label_row or (lambda text, *_: LABELS.get(text.split()[0], "billing"))
        self.requests, self._vote_counts = [], {}

    def list_requests(self, field):
        return [request for request in self.requests if f'\n- "{field}":' in request]

    async def __call__(self, messages):
        return self.generate_response(messages)

    def generate_response(self, messages):
        self.requests.append(request := messages[-1]["content"])
        fields = ticket_routing.find_requested_fields(messages)
        if "conventions" in fields:
            rows = enumerate(find_rows(request), 1)
            answers = [{"row": n, "label": self._generate_vote(text, request)} for n, text in rows]
            return json.dumps({"answers": answers})
        if "boundaries" in fields:
            dimensions = [{"name": "topic", "values": ["invoice", "parcel"]}]
            return json.dumps({"dimensions": dimensions, "boundaries": ["topic: voucher"]})
        if "cases" in fields:
            names = json.loads(f"[{request.rpartition('holding ')[2]}]")
            lines = re.findall(r"^(\d+)\. topic: (\w+)", request, re.MULTILINE)
            cases = [dict.fromkeys(names, f"{topic} new t{n}x") for n, topic in lines]
            return json.dumps({"cases": cases})
        if fields == ["questions"]:
            return json.dumps({"questions": [{"question": QUESTION, "rows": [1, 999]}]})
        return ticket_routing.generate_role_response(messages)

    def _generate_vote(self, text, request):
        self._vote_counts[text] = self._vote_counts.get(text, -1) + 1
        return self.label_row(text, self._vote_counts[text], request)
