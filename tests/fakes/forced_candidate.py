"""Runs whose candidate is fixed in advance, so that only the final test is exercised."""

from tests.fakes.search import force_best_prompt


def build_fixed_strategy(text):
    """Returns a strategy that selects the instructions `text` without validating them."""

    async def select_candidate(search):
        force_best_prompt(search, search.best.rewrite("instructions", text))

    return select_candidate


def run_final_test(optimize, fixed, broken, text="Sort it now.", **options):
    """Returns a run whose candidate fixes `fixed` and breaks `broken` of 60 test examples."""

    def classify_number(messages):
        number, is_candidate = int(messages[-1]["content"]), messages[0]["content"] == text
        is_correct = number < fixed if is_candidate else fixed <= number < fixed + broken
        return "yes" if is_correct or number >= 40 else "no"

    rows = [{"text": str(number), "label": "yes"} for number in range(120)]
    options |= {"student": classify_number, "strategy": build_fixed_strategy(text)}
    return optimize("Sort it, ok?", rows[60:], test=rows[:60], **options)
