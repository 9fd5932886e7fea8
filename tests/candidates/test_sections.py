"""Splitting a message into sections."""

import pytest

from tests.fakes import ticket_routing

XML = """You route tickets.
<legal>
Never promise a refund.
<note>Ask a lawyer.</note>
</legal>

<rules>
# Teams
Route the ticket to billing or shipping. <b>Be</b> brief.
</rules>
<examples>
<example>A late box is for shipping.</example>
</examples>
"""


@pytest.mark.parametrize("strategy", ["auto", "contrastive"])
def test_xml_tags_delimit_sections(optimize, strategy):
    edits = [{"section": name, "new": f"{name}!"} for name in ("legal", "note")]
    teacher = ticket_routing.build_patch_teacher(
        [*edits, {"section": "Teams", "new": ticket_routing.RULE}]
    )
    teacher = teacher if strategy == "auto" else ticket_routing.teacher
    result = optimize(XML, freeze="legal", teacher=teacher, strategy=strategy, no_demos=True)
    assert result.original.instructions.replace("\n", "").startswith(XML.replace("\n", ""))
    frozen = [section.name for section in result.original.sections if section.frozen]
    assert frozen == ["legal", "note", "input"]
    text = result.messages[0]["content"]
    assert text.replace(f"\n{ticket_routing.RULE}", "") == XML != text
    assert text.endswith("</examples>\n")
