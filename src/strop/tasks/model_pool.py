"""A run's model clients, as a mapping by role."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from strop.models.client import ModelClient
from strop.models.factory import ModelFactory
from strop.models.roles import JUDGE, ROLES, STUDENT, Role
from strop.models.spec import ModelSpec
from strop.tasks.judges.spec import build_judge_spec
from strop.tasks.task import Task


@dataclass(frozen=True, eq=False)
class ModelPool(Mapping[str, ModelClient]):
    """Connects each role on its first lookup, so that an unused role needs no key or price.

    A lookup raises `KeyError` for a role with no model, and `StropError` for invalid options.
    """

    _task: Task
    _factory: ModelFactory
    _roles: Mapping[str, Role] = field(default_factory=lambda: ROLES)
    _clients: dict[str, ModelClient] = field(default_factory=dict)  # by `Role.name`

    def __getitem__(self, role_name: str) -> ModelClient:
        return self._clients.get(self._roles[role_name].name) or self.connect_role(role_name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._roles)

    def __len__(self) -> int:
        return len(self._roles)

    def connect_role(self, role_name: str) -> ModelClient:
        """Creates and returns the client for `role_name`. Raises as a lookup does."""
        if not (spec := self.build_spec(role_name)):
            raise KeyError(role_name)
        role = self._roles[role_name]
        self._check_inputs(role, spec)
        self._clients[role.name] = client = self._factory.create_client(role, spec)
        return client

    def build_spec(self, role_name: str) -> ModelSpec | None:
        """Returns the spec of the model for `role_name`, or None if that role has no model."""
        role, task = self._roles[role_name], self._task
        if role is JUDGE and task.judge:
            return build_judge_spec(task.options, task.judge)
        return role.build_spec(task.options)

    def with_student(self, role: Role) -> ModelPool:
        """Returns a view in which the model of `role` is the student. The clients are shared."""
        return replace(self, _roles={**self._roles, STUDENT.name: role})

    def _check_inputs(self, role: Role, spec: ModelSpec) -> None:
        task = self._task
        if role.is_scoring:  # a teacher that rejects images reads the examples without them
            cells = (example.row[name] for example in task.examples for name in task.columns.inputs)
            spec.check_inputs(task.tools if role.runs_user_prompt else (), cells)
