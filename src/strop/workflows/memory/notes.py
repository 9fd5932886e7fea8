"""Sends the user's notes with each request to the teacher, without invalidating a replay.

A segment has one version of the notes for each time that a resume added some. A request is
replayed under the version with which it was paid for, and any other request gets the latest.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from strop.base.errors import StropError
from strop.base.text import compute_hash
from strop.models.client import ModelClient
from strop.models.model import Request, Response
from strop.schemas.run import Manifest

Notes = Sequence[str]

_HEADING = (
    "# Notes from the prompt's owner\n"
    "Follow them. Where they conflict, a later note overrides an earlier one."
)


def merge_notes(notes: Notes, added_notes: str | Iterable[str]) -> list[str]:
    """Returns `notes` followed by `added_notes`, without repetitions.

    Raises `StropError` if a note is blank or is not text.
    """
    is_sequence = isinstance(added_notes, Iterable) and not isinstance(added_notes, str)
    merged: list[Any] = [*notes, *(added_notes if is_sequence else [added_notes])]
    for note in merged:
        if not (isinstance(note, str) and note.strip()):
            raise StropError(f"note must be text that is not blank, got {note!r}.")
    return list(dict.fromkeys(note.strip() for note in merged))


def list_note_versions(manifest: Manifest, segment_index: int = -1) -> Sequence[Notes]:
    """Returns the versions of the notes in the segment `segment_index` of `manifest`, in order."""
    versions: Sequence[Notes] = [manifest["options"].get("note", ())]
    for segment in manifest["legs"][: segment_index + 1 or None]:
        versions = segment.get("note_versions", versions[-1:])
    return versions


def find_new_notes(manifest: Manifest, notes: str | Iterable[str]) -> list[str]:
    """Returns those `notes` that the run of `manifest` lacks. Raises as `merge_notes` does."""
    current_notes = list_note_versions(manifest)[-1]
    return [note for note in merge_notes((), notes) if note not in current_notes]


def record_notes(manifest: Manifest, new_notes: Notes, *, is_new_segment: bool) -> None:
    """Adds `new_notes` to the last segment of `manifest`, which has no responses if it is new.

    Raises `StropError` if that segment is finished.
    """
    if not new_notes:
        return
    segment, versions = manifest["legs"][-1], list_note_versions(manifest)
    if segment.get("finished"):
        raise StropError(
            "This run has finished, so the teacher would never read the note. Pass a larger "
            "--budget with it, or start a new run with --from."
        )
    replayed_versions = [] if is_new_segment else versions
    segment["note_versions"] = [*replayed_versions, [*versions[-1], *new_notes]]


def attach_notes(client: ModelClient, versions: Sequence[Notes]) -> ModelClient:
    """Returns a copy of `client` whose new requests start with the last of the note `versions`."""
    return replace(client, model=_NotedModel(client, versions))


@dataclass(frozen=True)
class _NotedModel:
    client: ModelClient
    versions: Sequence[Notes]

    async def complete_request(self, request: Request) -> Response:
        tracker, role = self.client.budget_tracker, self.client.role
        *earlier, latest = (_prepend_notes(request, notes) for notes in self.versions)
        stored = (variant for variant in earlier if tracker.find_response(variant.key, role))
        return await self.client.model.complete_request(next(stored, latest))


def _prepend_notes(request: Request, notes: Notes) -> Request:
    """The notes come first, so that they belong to the prefix that a provider caches."""
    if not notes:
        return request
    prefix = "\n".join([_HEADING, *(f"- {note}" for note in notes), "\n"])
    first_message: Any = request.messages[0]
    content = first_message["content"]
    is_text = isinstance(content, str)
    content = prefix + content if is_text else [{"type": "text", "text": prefix}, *content]
    return replace(
        request,
        messages=[first_message | {"content": content}, *request.messages[1:]],
        shared_chars=request.shared_chars and request.shared_chars + len(prefix),
        key=compute_hash([request.key, prefix]),
    )
