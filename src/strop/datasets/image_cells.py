"""Images in a column, as paths or message parts. A path is read only from the data's directory."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any

from strop.base import limits
from strop.base.errors import StropError
from strop.chat.images import IMAGE_MEDIA_TYPES, build_image_cell, get_image_url, iter_images
from strop.datasets.messages.conversation import translate_part
from strop.datasets.nested_fields import decode_cell
from strop.datasets.table import DataTable, Row

_URL_PREFIXES = ("data:", "http://", "https://")


def load_image_cells(table: DataTable, inputs: Collection[str], directory: Path) -> DataTable:
    """Returns `table` with the images in its `inputs` columns loaded from `directory`.

    A column of file names counts only if some of the files exist, since a task may be about names.
    Raises `StropError` if an image is missing, too large or outside `directory`.
    """
    columns = [name for name in inputs if table.find_column(name)]
    path_columns = [name for name in columns if _contains_image_paths(table, name, directory)]
    part_columns = [
        name for name in columns if any(_may_contain_parts(r[name]) for _, r in table.rows)
    ]
    if not (path_columns or part_columns):
        return table

    def load_row(number: int, row: Row) -> dict[str, Any]:
        loader = _ImageLoader(f"{table.name}, row {number}", directory)
        parts = {
            name: loader.load_parts(row[name])
            for name in part_columns
            if _may_contain_parts(row[name])
        }
        return (
            row | parts | {name: loader.load_files(row[name]) for name in path_columns if row[name]}
        )

    return table.map_rows(load_row)


def _contains_image_paths(table: DataTable, column: str, directory: Path) -> bool:
    paths = []
    for name in (name for _, row in table.rows if row[column] for name in _list_items(row[column])):
        if not isinstance(name, str) or len(name) > 1000 or "\0" in name:
            return False
        if PurePath(name.strip()).suffix.lower() not in IMAGE_MEDIA_TYPES:
            return False
        paths.append(_resolve_path(name, directory))
    return any(len(path.name) < 250 and path.is_file() for path in paths)


def _may_contain_parts(cell: Any) -> bool:
    if isinstance(cell, str):
        return cell.startswith("data:image/") or (cell[:1] in "[{" and '"image' in cell)
    return isinstance(cell, list | dict)


def _list_items(cell: Any) -> list[Any]:
    value = decode_cell(cell)
    return value if isinstance(value, list) else [cell]


def _resolve_path(name: str, directory: Path) -> Path:
    return directory / name.strip().removeprefix("file://").replace("\\", "/")


@dataclass(frozen=True)
class _ImageLoader:
    location: str
    directory: Path

    def load_files(self, cell: Any) -> Any:
        images = [self._read_file(name) for name in _list_items(cell)]
        return images[0] if len(images) == 1 else images

    def load_parts(self, cell: Any) -> Any:
        """Returns `cell` with each image in it as a Chat Completions part."""
        is_url = isinstance(cell, str) and cell.startswith("data:")
        value = self._translate_parts(
            {"type": "image_url", "image_url": cell} if is_url else decode_cell(cell)
        )
        return value if any(iter_images(value)) else cell

    def _translate_parts(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self._translate_parts(item) for item in value]
        if not isinstance(value, dict):
            return value
        if "role" in value and "content" in value:
            return value | {"content": self._translate_parts(value["content"])}
        match translate_part(value):
            case [{"type": "image_url", "image_url": details}]:
                url = details["url"]
                url = url if url.startswith(_URL_PREFIXES) else get_image_url(self._read_file(url))
                return {"type": "image_url", "image_url": details | {"url": url}}
            case [{"type": "text"} as part]:
                return part
        return value

    def _read_file(self, name: str) -> dict[str, str]:
        path, directory = _resolve_path(name, self.directory).resolve(), self.directory.resolve()
        if not path.is_relative_to(directory):
            raise StropError(
                f"{self.location}: the image {name} is outside {directory}, the data's directory."
            )
        if path.suffix.lower() not in IMAGE_MEDIA_TYPES or not path.is_file():
            raise StropError(f"{self.location}: there is no image {name[:200]} in {directory}.")
        if path.stat().st_size > limits.MAX_IMAGE_BYTES:
            raise StropError(
                f"{self.location}: the image {name} is over {limits.MAX_IMAGE_BYTES:,} bytes."
            )
        return build_image_cell(path)
