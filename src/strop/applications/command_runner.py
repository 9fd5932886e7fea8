"""Starts a process for each row: the row on standard input, the output on standard output."""

from dataclasses import dataclass, replace
from typing import override

from strop.applications.execution import OVERSIZED_OUTPUT_ERROR, Execution, ExecutionRequest, Runner
from strop.proxy.session import CallLimitError


@dataclass
class CommandRunner(Runner):
    command: str

    @override
    async def execute_request(self, job: ExecutionRequest) -> Execution:
        execution = Execution()
        async with self.workspaces.acquire_workspace(job.replacements) as workspace:
            layout = workspace.layout
            with self.proxy.issue_token(job.rollout.student) as token:
                try:
                    async with token.open_session(job.rollout) as session:
                        result = await self._run_command(self.command, job.row, layout, token)
                        error = self._describe_failure("command", result)
                        execution = Execution(
                            result.stdout.removesuffix("\n"),
                            error or (OVERSIZED_OUTPUT_ERROR if result.is_stdout_truncated else ""),
                            layout.relativize_paths(result.stderr),
                        )
                        execution = await self._run_check(job, execution, layout, token)
                except CallLimitError as limit_error:
                    execution = replace(execution, error=str(limit_error))
        return replace(execution, calls=session.calls, marker_indexes=session.marker_indexes)
