"""One module for each text generation protocol. Each implements `base.WireProtocol`."""

from strop.proxy.protocols.anthropic_messages import AnthropicMessages
from strop.proxy.protocols.base import WireProtocol
from strop.proxy.protocols.chat_completions import ChatCompletions
from strop.proxy.protocols.gemini import Gemini
from strop.proxy.protocols.responses import Responses

PROTOCOLS: tuple[WireProtocol, ...] = (
    ChatCompletions(),
    Responses(),
    AnthropicMessages(),
    Gemini(),
)
