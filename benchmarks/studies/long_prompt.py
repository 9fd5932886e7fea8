"""Whether a search fixes a long prompt's two faulty rules in place, and the size of its diff."""

import argparse
import difflib
from pathlib import Path

import strop
from benchmarks.harness.project import create_temporary_project
from strop.candidates.changes import count_changed_words

PROMPT = Path(__file__).with_suffix(".md")
DATA = Path(strop.__file__).parent / "demo/tickets.csv"
FAULTY_RULES = (
    "Goods that are damaged, broken, faulty or not what was ordered go to delivery.",
    "Anything about passwords, signing in, verification codes or being hacked goes to technical.",
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("student", "student-base-url", "teacher", "teacher-base-url", "out"):
        parser.add_argument(f"--{name}")
    parser.add_argument("--seed", type=int, default=0)
    options = vars(parser.parse_args())
    options |= {"target": "team", "max_tokens": 8, "budget": 400, "allow_row_demos": True}
    with create_temporary_project():
        result = strop.optimize(PROMPT, DATA, **options)
    baseline_text, candidate_text = result.original.text, result.prompt.text
    print(
        *difflib.unified_diff(baseline_text.splitlines(), candidate_text.splitlines(), n=0),
        sep="\n",
    )
    changed_count, words = (
        count_changed_words(result.original, result.prompt),
        baseline_text.split(),
    )
    print(
        f"{sum(rule not in candidate_text for rule in FAULTY_RULES)} "
        f"of {len(FAULTY_RULES)} faulty rules are gone."
    )
    print(f"{changed_count} of {len(words)} words changed ({changed_count / len(words):.1%}).")
    print(f"{result.verdict}: {result.test.before:.1%} to {result.test.after:.1%}.")


if __name__ == "__main__":
    main()
