"""The layout of a command's help: its options under headings, and the strategies."""

from collections import defaultdict
from typing import Any

from typer.core import TyperCommand

STRATEGY_DESCRIPTIONS = {
    "auto": "The default. The teacher patches the prompt from its errors, round after round.",
    "contrastive": "Contrastive Reflection: one edit at a time, each for one slice.",
    "reflective": "ReflectivePrompt: evolves a population of prompts, with hints and a memory.",
    "evoprompt-ga, evoprompt-de": "EvoPrompt's genetic algorithm and differential evolution.",
    "spell, promptbreeder": "Two more evolutionary baselines.",
    "plum, plum-annealing, plum-ga, plum-crossover, plum-tabu, plum-harmony": (
        "Plum's searches, which edit phrases."
    ),
}


class GroupedHelpCommand(TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        groups = defaultdict(list)
        for param in self.get_params(ctx):
            if record := param.get_help_record(ctx):
                default_heading = "Arguments" if param.param_type_name == "argument" else "Options"
                groups[getattr(param, "rich_help_panel", None) or default_heading].append(record)
        if any(param.name == "strategy" for param in self.params):
            groups["Strategies"] = list(STRATEGY_DESCRIPTIONS.items())
        for heading, records in groups.items():
            with formatter.section(heading):
                formatter.write_dl(records)
