"""Detects a prompt that a server truncated without an error, from its reported token count."""

import re
from collections.abc import Iterable

from strop.base.text import count_tokens
from strop.chat.messages import Message, get_message_text

MIN_CONTEXT_TOKENS = 512
CONTEXT_STEP_TOKENS = 1024  # context sizes are multiples of this
# A tokenizer merges none of these with the next: a word, three digits, or three CJK characters.
_PRETOKEN = re.compile(r"[\u3040-\u9fff\uac00-\ud7af]{1,3}|\d{1,3}|[^\W\d_]+(?:'[a-z]+)?")


def is_prompt_truncated(messages: Iterable[Message], input_tokens: int) -> bool:
    """Whether the server's count, `input_tokens`, is too low for all of `messages`.

    It is if it is below any tokenizer's count, or equals a context size that the prompt exceeds.
    """
    text = "\n".join(map(get_message_text, messages))
    min_tokens = len(_PRETOKEN.findall(text))
    if min_tokens >= MIN_CONTEXT_TOKENS and input_tokens < min_tokens:
        return True
    return input_tokens % CONTEXT_STEP_TOKENS == 0 and count_tokens(text) > input_tokens
