import asyncio
import os
import subprocess
import sys
import venv

import pytest

from strop.applications.process import run_command
from strop.applications.workspace_pool import open_workspace_pool
from strop.base.errors import StropError

from .repositories import read_tree, write_files


@pytest.fixture
def checkout(tmp_path):
    files = {
        "prompt.md": "original",
        ".env": "KEY=1",
        "data/log.txt": "first\n",
        "node_modules/library/index.js": "module.exports = 'library'",
        "packages/prompts/index.js": "module.exports = 'original'",
        "src/prompts.py": "TEXT = 'old'",
    }
    root = write_files(tmp_path / "checkout", files)
    (root / "node_modules/@app").mkdir()
    (root / "node_modules/@app/prompts").symlink_to("../../packages/prompts")
    (root / "absolute").symlink_to(root / "data")
    return root


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


def run_command_in_workspace(pool, command, replacements):
    async def run_application():
        async with pool.acquire_workspace(replacements) as workspace:
            environment = workspace.layout.build_environment(os.environ)
            return await run_command(
                command,
                {},
                directory=workspace.path,
                environment=environment,
                wait_for_stop_signal=asyncio.Event().wait,
            )

    result = asyncio.run(run_application())
    assert result.exit_code == 0, result.stderr
    return result.stdout


def test_application_writes_modify_neither_checkout_nor_next_rollout(checkout, cache):
    expected = read_tree(checkout)
    inspect = "find . | sort; cat prompt.md .env data/log.txt"
    with open_workspace_pool(checkout, cache_directory=cache) as pool:
        initial_listing = run_command_in_workspace(pool, inspect, {})
        command = (
            "set -e; cat prompt.md; echo second >> absolute/log.txt; printf KEY=2 > .env; "
            "rm node_modules/library/index.js; rm -r src; touch src; mkdir -p new/inner; "
            "chmod 500 new data"
        )
        assert run_command_in_workspace(pool, command, {"prompt.md": "patched"}) == "patched"
        assert run_command_in_workspace(pool, inspect, {}) == initial_listing
    assert initial_listing.endswith("originalKEY=1first\n")
    assert read_tree(checkout) == expected
    assert not list(cache.iterdir())


def test_node_resolves_dependencies_and_patched_monorepo_packages(checkout, cache):
    command = """node -p "require('library') + ' ' + require('@app/prompts')" """
    replacements = {"packages/prompts/index.js": "module.exports = 'patched'"}
    with open_workspace_pool(checkout, cache_directory=cache) as pool:
        assert run_command_in_workspace(pool, command, replacements) == "library patched\n"


def test_editable_install_imports_each_candidate_without_stale_bytecode(checkout, cache):
    venv.create(checkout / ".venv", symlinks=True)
    [site_packages] = checkout.glob(".venv/lib/*/site-packages")
    (site_packages / "app.pth").write_text(f"{checkout}/src\n")
    expected = read_tree(checkout)
    command = ". .venv/bin/activate; touch $VIRTUAL_ENV/new; "
    command += "python -c 'import prompts; print(prompts.TEXT)'"
    with open_workspace_pool(checkout, cache_directory=cache) as pool:
        for text in ("one", "two", "six"):
            replacements = {"src/prompts.py": f"TEXT = {text!r}"}
            assert run_command_in_workspace(pool, command, replacements) == f"{text}\n"
    assert read_tree(checkout) == expected


def test_concurrent_rollouts_use_separate_directories(checkout, cache):
    async def read_prompts(pool):
        async with (
            pool.acquire_workspace({"prompt.md": "a"}) as a,
            pool.acquire_workspace({"prompt.md": "b"}) as b,
        ):
            return [(workspace.path / "prompt.md").read_text() for workspace in (a, b)]

    with open_workspace_pool(checkout, cache_directory=cache) as pool:
        assert asyncio.run(read_prompts(pool)) == ["a", "b"]


@pytest.mark.parametrize("path", ["../outside.md", "node_modules/library/index.js", "missing.md"])
def test_replacement_must_be_a_repository_file(checkout, cache, path):
    with (
        open_workspace_pool(checkout, cache_directory=cache) as pool,
        pytest.raises(StropError, match="Cannot replace"),
    ):
        run_command_in_workspace(pool, "true", {path: "text"})


def test_excluded_paths_are_not_copied(checkout, cache):
    excluded_paths = [checkout / "data/log.txt"]
    with open_workspace_pool(
        checkout, excluded_paths=excluded_paths, cache_directory=cache
    ) as pool:
        assert run_command_in_workspace(pool, "ls data", {}) == ""


def test_only_pools_of_killed_runs_are_removed(checkout, cache):
    script = (
        "import os, pathlib, sys\n"
        "from strop.applications.workspace_pool import open_workspace_pool\n"
        "checkout, cache = map(pathlib.Path, sys.argv[1:])\n"
        "with open_workspace_pool(checkout, cache_directory=cache): os.kill(os.getpid(), 9)"
    )
    with open_workspace_pool(checkout, cache_directory=cache):
        active = set(cache.glob("*/"))
        subprocess.run([sys.executable, "-c", script, checkout, cache])
        [abandoned] = set(cache.glob("*/")) - active
        with open_workspace_pool(checkout, cache_directory=cache):
            assert not abandoned.exists()
            assert active < set(cache.glob("*/"))
