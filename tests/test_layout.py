"""The structural rules that import-linter cannot express."""

import re
import tomllib
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parents[1]
MAX_MODULES_PER_PACKAGE = 15


def test_no_package_exceeds_module_limit():
    modules = (path for path in (ROOT / "src").rglob("*.py") if path.name != "__init__.py")
    [(package, module_count)] = Counter(path.parent for path in modules).most_common(1)
    assert module_count <= MAX_MODULES_PER_PACKAGE, package


def test_documented_layers_match_import_contract():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
    layers = settings["tool"]["importlinter"]["contracts"][0]["layers"]
    page = (ROOT / "docs/architecture.md").read_text("utf-8")
    documented = re.findall(r"^\| (`.*?`) \|", page.partition("\n## From")[0], re.MULTILINE)
    assert [line.replace("`", "").replace(", ", " | ") for line in documented] == layers
