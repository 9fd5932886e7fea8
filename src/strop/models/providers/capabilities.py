"""The tools and image URLs that a provider's own protocol cannot carry."""

from collections.abc import Iterable, Mapping
from typing import Any

from strop.base.errors import StropError
from strop.base.text import truncate_middle

# The URLs that these providers accept. Their SDK would download any other one to this machine.
IMAGE_URL_SCHEMES = {"google": ("data:", "https://"), "bedrock": ("data:",)}


def check_image_url(provider: str, url: str) -> None:
    """Raises `StropError` unless `url` is a data URL or one that `provider` fetches itself."""
    schemes = IMAGE_URL_SCHEMES.get(provider)
    if schemes and not url.startswith(schemes):
        raise StropError(
            f"A {provider}/ model cannot fetch the image {truncate_middle(url, 100)!r}, and Strop "
            "downloads nothing. Give a file path, or a URL that starts with "
            f"{' or '.join(schemes)}"
        )


def check_function_tools(tools: Iterable[Mapping[str, Any]]) -> None:
    """Raises `StropError` if one of `tools` is not a function."""
    for tool in tools:
        if (kind := tool.get("type", "function")) != "function":
            raise StropError(
                f"This protocol sends only tools of type 'function', got {kind!r}. Remove that "
                "tool, or use a Chat Completions model, which is sent every tool unchanged."
            )
