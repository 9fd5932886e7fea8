"""Continues a patch request with the results of an investigation, or with its rejected edits.

A follow-up only appends text, so the provider's cache covers all that precedes it.
"""

from dataclasses import dataclass
from typing import Any

from strop.base.text import normalize_text
from strop.candidates.prompt import Prompt
from strop.search.teacher.patch_request import Patch, PatchRequest
from strop.search.teacher.requests import RenderedText, render_template

MAX_QUERIES, MAX_MATCHES_PER_QUERY = 8, 12
MAX_OPENED_TRACES, MAX_TRIED_EXAMPLES = 4, 12


@dataclass(frozen=True)
class FollowUpRequest:
    request: PatchRequest
    appended_text: str

    @property
    def message(self) -> RenderedText:
        message = self.request.message
        return RenderedText(message.text + self.appended_text, message.cached_prefix_length)

    @property
    def schema(self) -> dict[str, Any]:
        return self.request.schema

    @property
    def max_output_tokens(self) -> int:
        return self.request.max_output_tokens

    def parse_response(self, text: str) -> Patch | None:
        """Returns the patch in `text`, or None if it has no valid one."""
        return self.request.parse_response(text)

    def append_results(self, patch: Patch, results: str) -> FollowUpRequest:
        """Returns this request followed by its response `patch`, and the `results` of that."""
        response = patch.model_dump_json(exclude_defaults=True, by_alias=True)
        text = f"{self.appended_text}\n\n# Your reply\n{response}\n\n{results}"
        return FollowUpRequest(self.request, text)


async def run_investigation(
    request: PatchRequest, patch: Patch, draft: Prompt | None, *, is_last: bool
) -> str | None:
    """Returns the results of what `patch` asks for and `request` offered, or None if nothing.

    `draft` is the patched prompt, or None if it may not run. With `is_last`, the results say that
    no further investigation is possible. Held-out examples are out of reach.
    """
    search, context, actions = request.search, request.context, request.actions
    examples = search.stream.readable_examples
    by_id = {str(example.id): example for example in examples}
    queries = patch.search[: MAX_QUERIES * ("search" in actions)]
    opened = [by_id[i] for i in patch.open if i in by_id][: MAX_OPENED_TRACES * ("open" in actions)]
    tried = [by_id[i] for i in patch.try_ if i in by_id][: MAX_TRIED_EXAMPLES * ("try" in actions)]
    tried_traces = (await search.evaluate([draft], tried))[0] if draft else []
    if not (queries or opened or tried_traces):
        return None
    texts = {e: normalize_text(f"{e.text} {e.target}") for e in examples} if queries else {}
    matches = {
        query: [example for example, text in texts.items() if normalize_text(query) in text]
        for query in queries
    }
    return render_template(
        "investigation",
        context=context,
        matches=matches,
        max_matches=MAX_MATCHES_PER_QUERY,
        opened={e: search.get_cached_traces(request.diagnosis.prompt, [e]) for e in opened},
        tried_traces=tried_traces,
        is_last=is_last,
    ).text
