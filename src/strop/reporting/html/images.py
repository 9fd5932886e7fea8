"""Embeds images in a report. Its script replaces each image name in the text with the image."""

import contextlib
import itertools
from collections.abc import Iterable

from strop.base.errors import StropError
from strop.chat.images import find_image_names, get_image_url, index_images_by_name
from strop.datasets.examples import Example

MAX_TOTAL_CHARS = 16_000_000  # of all data URLs
MAX_IMAGE_CHARS = 4_000_000  # of one data URL
MAX_IMAGE_READS = 2000


class ImageIndex:
    """The images in the cells of some examples, by name."""

    def __init__(self, examples: Iterable[Example]) -> None:
        self._images = index_images_by_name(
            cell for example in examples for cell in example.row.values()
        )

    def load_data_urls(self, *texts: str) -> dict[str, str]:
        """Returns a data URL for each image name in `texts`, in order, up to the size limits.

        Remote images, and files that were deleted or modified, are omitted.
        """
        names = dict.fromkeys(
            name for text in texts if self._images for name in find_image_names(text)
        )
        urls, remaining_chars = {}, MAX_TOTAL_CHARS
        for name in itertools.islice(filter(self._images.__contains__, names), MAX_IMAGE_READS):
            with contextlib.suppress(StropError):
                url = get_image_url(self._images[name])
                if url.startswith("data:image/") and len(url) <= MAX_IMAGE_CHARS:
                    remaining_chars -= len(url)
                    if remaining_chars < 0:
                        break
                    urls[name] = url
        return urls
