"""Features of a model's tool calls: their names, their order and their errors."""

import itertools
from collections.abc import Sequence

from strop.candidates.parts import TOOL
from strop.chat.tool_calls import parse_tool_calls
from strop.evaluation.trace import Trace
from strop.slices.features import Feature, FeatureExtractor, FeatureValues

_COUNT = Feature("the number of tool calls", is_count=True)
_ANY = Feature("a tool is called", "no tool is called")
_FIRST = Feature("the first tool that is called")
_ORDER = Feature("the order of the tool calls")
_FAILS = Feature("a tool gives an error", "no tool gives an error")


def build_tool_extractor(names: Sequence[str]) -> FeatureExtractor:
    """Returns an extractor for the tools in `names`, and any other that a program calls."""

    def extract_features(trace: Trace) -> FeatureValues:
        outputs = [step.output for step in trace.steps if not step.tool] or [trace.output]
        called = [step.tool for step in trace.steps if step.tool]
        called = called or [call.name for output in outputs for call in parse_tool_calls(output)]
        failed = {step.tool for step in trace.steps if step.tool and step.attributes["error"]}
        yield _ANY, bool(called)
        yield _COUNT, len(called)
        yield _FAILS, bool(failed)
        for name in dict.fromkeys([*names, *called]):
            component = f"{TOOL} {name}"
            yield Feature(f"{name} is called", f"{name} is not called", component), name in called
            if name in failed:
                yield Feature(f"{name} gives an error", f"{name} gives no error", component), True
        if called:
            yield _FIRST, called[0]
        if called[1:]:
            yield _ORDER, " then ".join(called)
        for previous, current in itertools.pairwise(called):
            statements = f"{current} follows {previous}", f"{current} does not follow {previous}"
            yield Feature(*statements, f"{TOOL} {current}"), True

    return extract_features
