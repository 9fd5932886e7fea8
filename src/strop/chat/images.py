"""Images in cells. In text each has a name, which the image replaces in a message."""

import base64
import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from strop.base.errors import StropError
from strop.base.text import count_tokens
lazy from strop.chat.messages import ImagePart, Message, TextPart

IMAGE_MEDIA_TYPES = {".png": "png", ".jpg": "jpeg", ".jpeg": "jpeg", ".gif": "gif", ".webp": "webp"}
TYPICAL_IMAGE_TOKENS = 800

Image = Mapping[str, Any]  # a file's cell, or a message's part
Images = Mapping[str, Image]  # by name

_IMAGE_NAME = re.compile(r"(\[image [0-9a-f]{12}\])")


def build_image_cell(path: Path) -> dict[str, str]:
    """Returns the cell for the file at `path`. Its hash binds a stored run to that content."""
    return {"image": str(path), "sha256": hashlib.sha256(path.read_bytes()).hexdigest()}


def is_image(value: Any) -> bool:
    """Returns whether `value` is an image cell or an image part of a message."""
    if not isinstance(value, dict):
        return False
    is_part = value.get("type") == "image_url" and isinstance(value.get("image_url"), dict)
    return is_part or value.keys() == {"image", "sha256"}


def compute_image_name(image: Image) -> str:
    """Returns a name from the hash of `image`, since a file name often leaks the label."""
    digest = image.get("sha256") or hashlib.sha256(get_image_url(image).encode()).hexdigest()
    return f"[image {digest[:12]}]"


def get_image_url(image: Image) -> str:
    """Returns the URL of `image`: for a file, a data URL. Raises `StropError` if it changed."""
    if "image_url" in image:
        return str(image["image_url"].get("url"))
    path = Path(image["image"])
    content = (
        path.read_bytes() if path.suffix.lower() in IMAGE_MEDIA_TYPES and path.is_file() else b""
    )
    if not content or hashlib.sha256(content).hexdigest() != image["sha256"]:
        raise StropError(f"The image {path} is gone, or has changed since the data was read.")
    media_type = IMAGE_MEDIA_TYPES[path.suffix.lower()]
    return f"data:image/{media_type};base64,{base64.b64encode(content).decode()}"


def iter_images(cell: Any) -> Iterator[Image]:
    """Yields the images in `cell`, which may be one image, a message's parts, or a chat history."""
    if is_image(cell):
        yield cell
    elif isinstance(cell, list):
        for item in cell:
            yield from iter_images(item.get("content", item) if isinstance(item, dict) else None)


def find_image_names(text: str) -> list[str]:
    """Returns the image names in `text`, in order."""
    return _IMAGE_NAME.findall(text)


def index_images_by_name(cells: Iterable[Any]) -> dict[str, Image]:
    """Returns the images in `cells` by name."""
    return {compute_image_name(image): image for cell in cells for image in iter_images(cell)}


def strip_image_names(text: str) -> str:
    """Returns `text` without its image names."""
    return _IMAGE_NAME.sub("", text)


def count_tokens_with_images(text: str) -> int:
    """Returns the estimated tokens of `text` and of the images that it names."""
    return count_tokens(text) + TYPICAL_IMAGE_TOKENS * len(_IMAGE_NAME.findall(text))


def build_message_with_images(
    role: str, text: str, images: Images, keep_names: bool = False
) -> Message:
    """Returns a message from `role` in which `images` replace their names in `text`.

    With `keep_names`, an image is sent once, after its name, and later only named.
    """
    pieces = _IMAGE_NAME.split(text) if images else [text]
    if not any(piece in images for piece in pieces):
        return {"role": role, "content": text}
    parts, sent_names, pending_text = list["TextPart | ImagePart"](), set[str](), ""
    for piece in pieces:
        pending_text += piece if keep_names or piece not in images else ""
        if piece in images and not (keep_names and piece in sent_names):
            parts += [{"type": "text", "text": pending_text}] if pending_text.strip() else []
            details = images[piece].get("image_url") or {"url": get_image_url(images[piece])}
            parts.append({"type": "image_url", "image_url": details})
            sent_names.add(piece)
            pending_text = ""
    parts += [{"type": "text", "text": pending_text}] if pending_text.strip() else []
    return {"role": role, "content": parts}
