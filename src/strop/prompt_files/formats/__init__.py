"""The registry of prompt file formats, by file suffix."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from strop.base.errors import StropError
from strop.prompt_files.formats.code.reader import read_code, read_opaque_code
from strop.prompt_files.formats.markdown import read_markdown, read_opaque_markdown
from strop.prompt_files.formats.prompty import read_jinja, read_prompty
from strop.prompt_files.formats.python.reader import read_python
from strop.prompt_files.formats.structured import read_json, read_yaml
from strop.prompt_files.formats.text import read_opaque_text, read_text_file
from strop.prompt_files.formats.toml import read_toml
from strop.prompt_files.source import PromptSource

# Takes the file's name, its text with LF line endings, and the NAME of FILE:NAME. The source that
# it returns also computes the splices that write an edited prompt back.
Reader = Callable[[str, str, str], PromptSource]


@dataclass(frozen=True)
class FileFormat:
    name: str  # for error messages
    read: Reader
    accepts_key: bool = False  # whether FILE:NAME selects one string in the file
    read_opaque: Reader | None = None  # replaces `read` if the application renders the text


def _register_code(name: str, *suffixes: str) -> dict[str, FileFormat]:
    return dict.fromkeys(suffixes, FileFormat(name, read_code, True, read_opaque_code))


_TEXT = FileFormat("text", read_text_file, read_opaque=read_opaque_text)  # also for other suffixes
_JINJA = FileFormat("Jinja", read_jinja, read_opaque=read_opaque_text)
FORMATS: dict[str, FileFormat] = {
    ".txt": _TEXT,
    ".md": FileFormat("Markdown", read_markdown, True, read_opaque_markdown),
    **dict.fromkeys((".jinja", ".jinja2", ".j2", ".njk"), _JINJA),
    ".prompty": FileFormat("prompty", read_prompty, read_opaque=read_opaque_text),
    **dict.fromkeys((".yaml", ".yml"), FileFormat("YAML", read_yaml, accepts_key=True)),
    ".json": FileFormat("JSON", read_json, accepts_key=True),
    ".toml": FileFormat("TOML", read_toml, accepts_key=True),
    ".py": FileFormat("Python", read_python, True, read_opaque_code),
    **_register_code("JavaScript", ".js", ".mjs", ".cjs", ".jsx"),
    **_register_code("TypeScript", ".ts", ".mts", ".cts", ".tsx"),
    **_register_code("Go", ".go"),
}
# These are never read as plain text. An entry in `FORMATS` takes precedence.
_NON_TEXT_SUFFIXES = (
    *(".rs", ".java", ".kt", ".cs", ".rb"),
    *(".php", ".swift", ".ipynb", ".jsonl", ".csv", ".hbs", ".handlebars", ".mustache", ".liquid"),
    *(".poml", ".baml", ".docx", ".pdf", ".rtf"),
)


def get_format(path: Path) -> FileFormat:
    """Returns the format for the suffix of `path`. Raises `StropError` if it is unsupported."""
    suffix = path.suffix.lower()
    if suffix in _NON_TEXT_SUFFIXES and suffix not in FORMATS:
        *names, last_name = dict.fromkeys(file_format.name for file_format in FORMATS.values())
        raise StropError(
            f"Strop cannot read a prompt from {path}. It reads {', '.join(names)} and {last_name}."
        )
    return FORMATS.get(suffix, _TEXT)


def is_key_accepted(path: Path) -> bool:
    """Returns whether a `:NAME` after `path` is a key, and not part of the file name."""
    suffix = path.suffix.lower()
    return FORMATS[suffix].accepts_key if suffix in FORMATS else suffix in _NON_TEXT_SUFFIXES
