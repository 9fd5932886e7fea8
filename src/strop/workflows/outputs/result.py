"""The result of a run."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from strop.candidates.export import export_messages
from strop.candidates.prompt import Prompt
from strop.candidates.tools import Tool
from strop.objectives.decision import Shipped, Verdict


class Record(dict[str, Any]):
    """A JSON object whose keys also read as attributes."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None

    @classmethod
    def from_json(cls, value: Any) -> Any:
        """Returns `value` with every mapping in it converted to a `Record`."""
        if isinstance(value, Mapping):
            return cls({key: cls.from_json(item) for key, item in value.items()})
        return [cls.from_json(item) for item in value] if isinstance(value, list | tuple) else value


@dataclass(frozen=True)
class Result:
    verdict: Verdict
    shipped: Shipped  # which of the two `prompt` is
    candidate: Prompt  # the search's winner
    original: Prompt
    next: str  # the recommended action and its reason
    test: Record
    usage: Record
    run: Path
    finalists: list[Record]  # on validation: each one's `score`, and `tokens` and `cost` a call
    dropped: list[Record]  # the original's sentences that a shorter candidate no longer has
    estimate: float | None  # the search's own estimate of the candidate's score

    @classmethod
    def from_event(cls, event: Mapping[str, Any], run: Path) -> Result:
        """Returns the result in the result `event` of the run directory `run`."""
        return cls(
            event["verdict"],
            event["shipped"],
            Prompt.from_json(event["candidate"]),
            Prompt.from_json(event["original"]),
            event["next"],
            Record.from_json(event["test"]),
            Record.from_json(event["usage"]),
            run,
            Record.from_json(event["finalists"]),
            Record.from_json(event["dropped"]),
            event.get("estimate"),
        )

    @property
    def prompt(self) -> Prompt:
        """The prompt to ship."""
        return self.candidate if self.shipped == "candidate" else self.original

    @property
    def demo_rows(self) -> list[int]:
        """The rows of the data that ship in the prompt, by their numbers in the file."""
        return self.prompt.demo_rows

    @property
    def messages(self) -> Any:
        """The prompt's messages with `{{column}}` for every input; a program's by stage."""
        return export_messages(self.prompt)

    @property
    def tools(self) -> list[Tool]:
        """The prompt's tools with their new descriptions, as OpenAI's `tools` parameter."""
        return self.prompt.tools

    @property
    def summary(self) -> str:
        """Markdown that fits a pull request."""
        return (self.run / "summary.md").read_text(encoding="utf-8")

    def to_json(self) -> dict[str, Any]:
        """Returns the contents of result.json."""
        return {
            "verdict": self.verdict,
            "shipped": self.shipped,
            "next": self.next,
            "run": str(self.run),
            "messages": self.messages,
            **self.prompt.params,
            "candidate": export_messages(self.candidate),
            "demo_rows": self.demo_rows,
            "test": self.test,
            "estimate": self.estimate,
            "finalists": self.finalists,
            "dropped": self.dropped,
            "usage": self.usage,
        }

    def _repr_markdown_(self) -> str:
        return self.summary
