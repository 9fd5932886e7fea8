"""A file format is one reader and its registration."""

import re

import pytest

import strop
from strop.prompt_files.formats import FORMATS, FileFormat
from strop.prompt_files.literal import build_literal_source, build_unquoted_literal
from strop.prompt_files.prompt_file import PromptFile
from tests.fakes.prompt_files import load_file_prompt, write_prompt_file


def read_backtick_string(file_name, text, key):
    span = re.search(rf"{key} = `([^`]*)`", text).span(1)
    return build_literal_source([("", build_unquoted_literal(text, *span))])


def test_registered_format_is_read_and_written(monkeypatch):
    monkeypatch.setitem(FORMATS, ".rs", FileFormat("Rust", read_backtick_string, True))
    write_prompt_file("app.rs", "const P = `Route it.`;\r\n")
    file, prompt = load_file_prompt("app.rs:P")
    assert file.render_content(prompt.rewrite("instructions", "Go.")) == "const P = `Go.`;\r\n"
    with pytest.raises(strop.StropError, match="Go and Rust"):
        PromptFile.read_file("app.java:P")
