"""A JSON file whose objects have a `description`."""

import functools
import re
from abc import abstractmethod
from collections.abc import Iterable
from typing import Any, ClassVar, override

from strop.base.document import DocumentNode, parse_json_document
from strop.candidates.prompt import Prompt
from strop.candidates.tools import DescribableNode
from strop.prompt_files.formats.yaml_text import quote_string
from strop.prompt_files.source import Splice, apply_splices
from strop.prompt_files.source_file import SourceFile


class JsonDescriptionsFile(SourceFile):
    role: ClassVar[str]  # of the component whose sections it stores

    @abstractmethod
    def select_node(self, root: DocumentNode) -> DocumentNode:
        """Returns the component's definition below `root`. Raises `StropError` if it has none."""

    @abstractmethod
    def iter_describable_nodes(self, definition: Any) -> Iterable[DescribableNode]:
        """Yields the objects of `definition`, in the order of the component's sections."""

    @functools.cached_property
    def node(self) -> DocumentNode:
        # Replacing a byte order mark by a space preserves every offset.
        text = re.sub("^\ufeff", " ", self.content)
        return self.select_node(parse_json_document(str(self.path), text))

    @override
    def render_content(self, prompt: Prompt) -> str | None:
        nodes = list(self.iter_describable_nodes(self.node.value))
        sections = [section for section in prompt.all_sections if section.role == self.role]
        if [name for name, _, _ in nodes] != [section.name for section in sections]:
            return None
        splices = list[Splice]()
        for (_, key_path, definition), section in zip(nodes, sections, strict=True):
            if section.body != (definition.get("description") or ""):
                node = functools.reduce(lambda node, key: node.children[key], key_path, self.node)
                splices.append(self._build_description_splice(node, section.body))
        return apply_splices(self.content, splices)

    def _build_description_splice(self, node: DocumentNode, text: str) -> Splice:
        if old := node.children.get("description"):
            return old.start, old.end, quote_string(text)
        entry = f'"description": {quote_string(text)}'
        if not node.children:
            return node.start + 1, node.start + 1, entry
        body = self.content[node.start + 1 : node.end]
        space = body[: -len(body.lstrip())] or " "
        previous = node.children.get("name") or next(iter(node.children.values()))
        return previous.end, previous.end, f",{space}{entry}"
