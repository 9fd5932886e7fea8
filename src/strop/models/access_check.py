"""Minimal requests that check what a model accepts, before a run pays for larger ones."""

import contextlib

from strop.base.errors import BudgetExceededError, StropError
from strop.chat.images import Images, build_message_with_images
from strop.chat.messages import Message
from strop.models.client import ModelClient
from strop.models.wrappers.token_limit import PROBE_TOKENS

_PROBE_TEXT = "Say OK."


async def check_model_access(client: ModelClient) -> None:
    """Raises `StropError` if `client`'s model rejects a minimal request."""
    await _send_probe(client, {"role": "user", "content": _PROBE_TEXT})


async def check_image_support(client: ModelClient, images: Images) -> str | None:
    """Returns the error that `client`'s model gives for the first of `images`, or None."""
    message = build_message_with_images("user", f"{next(iter(images))}{_PROBE_TEXT}", images)
    try:
        await _send_probe(client, message)
    except StropError as error:
        return str(error)
    return None


async def _send_probe(client: ModelClient, message: Message) -> None:
    with contextlib.suppress(BudgetExceededError):  # the search raises and handles it again
        await client.complete_request([message], max_tokens=PROBE_TOKENS)
