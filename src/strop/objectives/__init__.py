"""What a run optimizes. To add an objective, write one module and register its class in `GOALS`."""

from strop.base.errors import build_unknown_name_error
from strop.objectives.maximize_score import MaximizeScore
from strop.objectives.meet_length_limit import MeetLengthLimit
from strop.objectives.migrate_model import MigrateModel
from strop.objectives.minimize_cost import MinimizeCost
from strop.objectives.objective import Objective, ObjectiveSettings

# The objective for each value of --goal.
GOALS: dict[str, type[Objective]] = {"better": MaximizeScore, "cheaper": MinimizeCost}


def select_objective(settings: ObjectiveSettings) -> Objective:
    """Returns the objective of `settings.goal`, wrapped for a length limit and a migration.

    Raises StropError if the goal is not registered.
    """
    if settings.goal not in GOALS:
        raise build_unknown_name_error("goal", settings.goal, GOALS)
    objective = GOALS[settings.goal](settings)
    if settings.violated_token_limit is not None:
        objective = MeetLengthLimit(settings, objective, settings.violated_token_limit)
    if settings.baseline_model is not None:
        objective = MigrateModel(settings, objective)
    return objective
