"""The iterative rewrite baseline: the teacher writes a prompt, and revises it from its errors."""

from benchmarks.harness.trial import RenderMessages, Trial

REVISION_COUNT = 3
REQUEST_TEMPLATE = """\
A small language model will do a task with a prompt that you write. Its prompt is now:

{first}

Here are examples of the task, each with its right answer:

{rows}
{progress}
Write the best prompt that you can for that model, in under 400 words. Give it rules, and short \
examples that you invent. Reply with the new prompt alone."""
FEEDBACK_TEMPLATE = """
Your latest version was:

{latest}

These are all the errors that the model has made with your versions:

{errors}
"""


def run_search(trial: Trial) -> RenderMessages:
    train, val = trial.task.splits.train, trial.task.splits.val
    rows = "\n".join(f"{example.text} => {example.target}" for example in train)
    size, errors, progress, versions = trial.call_budget * 5 // 24, [], "", []
    for number in range(REVISION_COUNT + 1):
        request = REQUEST_TEMPLATE.format(
            first=trial.initial_prompt.text, rows=rows, progress=progress
        )
        [text] = trial.call_teacher([[{"role": "user", "content": request}]])
        versions.append(trial.build_prompt(text))
        if number == REVISION_COUNT:
            break
        sample = [train[(number * size + n) % len(train)] for n in range(size)]
        outputs = trial.call_student([versions[-1].messages(example.row) for example in sample])
        errors += [
            f"Version {number + 1}: {example.text} => said {output!r}, not {example.target!r}"
            for example, output in zip(sample, outputs, strict=True)
            if trial.score_output(output, example) < 1
        ]
        progress = FEEDBACK_TEMPLATE.format(latest=text, errors="\n".join(errors) or "None.")
    validation = val[: (trial.call_budget - REVISION_COUNT * size) // 2]
    best = max(
        versions[:-3:-1], key=lambda p: sum(trial.score_prompts([(p, row) for row in validation]))
    )
    return lambda example: best.messages(example.row)
