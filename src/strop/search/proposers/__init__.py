"""The sources of `auto`'s candidates, one per module."""

from collections.abc import Awaitable, Callable

from strop.candidates.prompt import Prompt
from strop.search.context import Search
from strop.search.diagnosis import Diagnosis

# Returns children of the diagnosed prompt, most promising first.
Proposer = Callable[[Search, Diagnosis], Awaitable[list[Prompt]]]
