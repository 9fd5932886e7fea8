"""Selects the system that the options ask for."""

from strop.base.options import Options
from strop.evaluation.systems.application.system import ApplicationSystem
from strop.evaluation.systems.base import System
from strop.evaluation.systems.external_client import ExternalClientSystem
from strop.evaluation.systems.single_prompt import SinglePromptSystem
from strop.evaluation.systems.student_program import StudentProgramSystem

# In order of precedence. The last is the default.
SYSTEMS: list[type[System]] = [
    ApplicationSystem,
    StudentProgramSystem,
    ExternalClientSystem,
    SinglePromptSystem,
]


def select_system(options: Options) -> type[System]:
    """Returns the first of `SYSTEMS` that `options` select."""
    return next(system for system in SYSTEMS if system.matches_options(options))
