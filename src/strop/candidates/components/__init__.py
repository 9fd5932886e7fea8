"""The registry of component kinds: editable text that a request contains outside its messages."""

from strop.candidates.components.base import Component
from strop.candidates.components.schema_descriptions import SchemaDescriptions
from strop.candidates.components.tool_descriptions import ToolDescriptions

# The key is the role of the kind's sections. The order is part of a prompt's id.
COMPONENTS: dict[str, type[Component]] = {
    kind.role: kind for kind in (ToolDescriptions, SchemaDescriptions)
}
