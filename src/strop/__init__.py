"""Strop finds where a prompt fails, repairs it, and proves the repair on held-out examples."""

# Lazy, so that importing Strop, or asking it for help, takes no time.
lazy from strop.api import (
    acompare,
    adiagnose,
    aevaluate,
    agenerate,
    ainit,
    alabel,
    aoptimize,
    apply,
    aresume,
    areview,
    aruns,
    compare,
    diagnose,
    evaluate,
    generate,
    init,
    label,
    optimize,
    plan,
    resume,
    review,
    runs,
    skill,
    write_report,
)
lazy from strop.base.errors import StropError
lazy from strop.candidates.prompt import Prompt
lazy from strop.evaluation.systems.program_run import ProgramRun
lazy from strop.evaluation.trace import Trace
lazy from strop.metrics.score import Score
lazy from strop.prompt_files.load import load_prompt
lazy from strop.search.context import Search
lazy from strop.workflows.outputs.result import Result

__all__ = [
    "ProgramRun",
    "Prompt",
    "Result",
    "Score",
    "Search",
    "StropError",
    "Trace",
    "acompare",
    "adiagnose",
    "aevaluate",
    "agenerate",
    "ainit",
    "alabel",
    "aoptimize",
    "apply",
    "aresume",
    "areview",
    "aruns",
    "compare",
    "diagnose",
    "evaluate",
    "generate",
    "init",
    "label",
    "load_prompt",
    "optimize",
    "plan",
    "resume",
    "review",
    "runs",
    "skill",
    "write_report",
]
