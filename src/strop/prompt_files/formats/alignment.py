"""Aligns the messages of an edited prompt with those in its file."""

import difflib

from strop.prompt_files.source import Messages


def align_messages(old: Messages, new: Messages) -> list[int | None]:
    """Returns, for each message of `new`, the index of the one in `old` that it replaces.

    The index is None for an inserted message. Edited messages are paired by role.
    """
    old_keys, new_keys = ([(m["role"], m["content"]) for m in messages] for messages in (old, new))
    old_indexes: list[int | None] = [None] * len(new)
    matcher = difflib.SequenceMatcher(None, old_keys, new_keys, autojunk=False)
    for _, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        while (
            old_start < old_end
            and new_start < new_end
            and old[old_end - 1]["role"] == new[new_end - 1]["role"]
        ):
            old_end, new_end = old_end - 1, new_end - 1
            old_indexes[new_end] = old_end
        while (
            old_start < old_end
            and new_start < new_end
            and old[old_start]["role"] == new[new_start]["role"]
        ):
            old_indexes[new_start] = old_start
            old_start, new_start = old_start + 1, new_start + 1
    return old_indexes
