"""DSPy's MIPROv2, with demonstrations."""

from typing import Any

import dspy

from benchmarks.harness.trial import MAX_TEACHER_TOKENS, Messages, RenderMessages, Trial
from strop.candidates.parts import Demo


class PlainAdapter(dspy.ChatAdapter):
    """Sends the student plain messages: small models cannot reproduce DSPy's field markers."""

    def __init__(self, trial: Trial) -> None:
        super().__init__()
        self.trial = trial

    def __call__(self, lm: Any, lm_kwargs: Any, signature: Any, demos: Any, inputs: Any) -> Any:
        if "reply" not in signature.output_fields:  # a request to the teacher
            return dspy.JSONAdapter()(lm, lm_kwargs, signature, demos, inputs)
        return [
            {"reply": self.trial.call_student([self.render_messages(signature, demos, inputs)])[0]}
        ]

    def render_messages(self, signature: Any, demos: Any, inputs: Any) -> Messages:
        names = self.trial.initial_prompt.inputs
        converted_demos = [
            Demo(tuple((name, d[name]) for name in names), d["reply"]) for d in demos
        ]
        prompt = self.trial.build_prompt(signature.instructions)
        return prompt.replace_demos(converted_demos).messages(inputs)


def run_search(trial: Trial) -> RenderMessages:
    splits, names = trial.task.splits, trial.initial_prompt.inputs
    by_inputs = {tuple(e.row[name] for name in names): e for e in splits.train + splits.val}
    train, val = (
        [
            dspy.Example(
                **{name: e.row[name] for name in names}, reply=trial.task.get_reference_output(e)
            ).with_inputs(*names)
            for e in split
        ]
        for split in (splits.train, splits.val)
    )

    def score_prediction(gold: Any, prediction: Any, trace: Any = None) -> float:
        return trial.score_output(prediction.reply, by_inputs[tuple(gold[name] for name in names)])

    teacher = dspy.LM(
        f"openai/{trial.teacher.name}",
        model_type="chat",
        api_base=trial.teacher.url,
        api_key=trial.teacher.api_key,
        max_tokens=MAX_TEACHER_TOKENS,
        cache=False,
        timeout=3600,
    )
    adapter = PlainAdapter(trial)
    dspy.configure(lm=teacher, adapter=adapter)
    optimizer = dspy.MIPROv2(
        score_prediction,
        prompt_model=teacher,
        auto=None,
        num_candidates=4,
        num_threads=32,
        init_temperature=0.7,
        metric_threshold=0.5,
        seed=trial.seed + 1,
    )
    best = optimizer.compile(
        dspy.Predict(dspy.Signature(f"{', '.join(names)} -> reply", trial.task.instruction)),
        trainset=train,
        valset=val,
        num_trials=trial.call_budget // len(val) - 1,
        max_bootstrapped_demos=2,
        max_labeled_demos=16,
        minibatch=False,
        view_data_batch_size=len(train),  # the teacher reads every training row
        program_aware_proposer=False,  # the program is one call, so there is nothing to describe
    )
    return lambda example: adapter.render_messages(best.signature, best.demos, example.row)
