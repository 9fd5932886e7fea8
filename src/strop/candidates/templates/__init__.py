"""The registry of template syntaxes."""

from strop.candidates.templates.base import Syntax
from strop.candidates.templates.dollar import Dollar
from strop.candidates.templates.format import Format
from strop.candidates.templates.jinja import Jinja
from strop.candidates.templates.percent import Percent
from strop.candidates.templates.plain import Plain, Verbatim
from strop.candidates.templates.prompty import Prompty

SYNTAXES: dict[str, Syntax] = {
    "plain": Plain(),
    "verbatim": Verbatim(),
    "format": Format(),
    "dollar": Dollar(),
    "percent": Percent(),
    "jinja": Jinja(),
    "nunjucks": Jinja(keep_trailing_newline=True, prints_json=True),
    "prompty": Prompty(keep_trailing_newline=True),
}


def convert_template(text: str, syntax: str, target_syntax: str) -> str:
    """Returns `text`, a substitution-only template in `syntax`, rewritten in `target_syntax`."""
    engine, target = SYNTAXES[syntax], SYNTAXES[target_syntax]
    marked = engine.render_text(text, {name: f"\0{name}\0" for name in engine.find_variables(text)})
    return "".join(
        target.format_placeholder(segment) if index % 2 else target.escape_text(segment)
        for index, segment in enumerate(marked.split("\0"))
    )
