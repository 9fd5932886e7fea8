"""Parameters that Strop adds itself, and stops sending once a server rejects them."""

import re
from collections.abc import Collection, Mapping
from typing import Any

_REJECTION_PATTERNS = {
    "temperature": re.compile("temperature"),
    "seed": re.compile(r"\bseed\b"),
    "response_format": re.compile(r"response.format|schema|structured|grammar"),
    "prompt_cache_options": re.compile("prompt_cache"),
}


class OptionalParams:
    def __init__(self, required_names: Collection[str]) -> None:
        """`required_names` are the user's parameters, whose rejection is an error."""
        self._required_names = required_names
        self.rejected_names: set[str] = set()

    def remove_rejected_params(self, params: Mapping[str, Any]) -> dict[str, Any]:
        """Returns a copy of `params` without those that the server has rejected."""
        return {name: value for name, value in params.items() if name not in self.rejected_names}

    def record_rejection(self, sent_names: Collection[str], error_text: str) -> bool:
        """Drops the optional `sent_names` that `error_text` mentions. Returns whether any was."""
        rejected_names = {
            name
            for name, pattern in _REJECTION_PATTERNS.items()
            if name in sent_names
            and name not in self._required_names
            and pattern.search(error_text.lower())
        }
        self.rejected_names |= rejected_names
        return bool(rejected_names)
