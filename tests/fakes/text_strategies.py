"""A Hypothesis strategy for texts with template and markup syntax."""

from hypothesis import strategies as st

TOKENS = [
    *'{}\n #:`"<>\\',
    "{{text}}",
    "{{ b }}",
    "## H\n",
    "```\n",
    "word",
    "Answer:\n",
    "\r\n",
    "\x0c",
]


texts = st.lists(st.sampled_from(TOKENS) | st.text(max_size=3), max_size=25).map("".join)
