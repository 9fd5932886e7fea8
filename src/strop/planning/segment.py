"""The segment of a run that is executing. Each larger budget for a finished run adds a segment."""

from dataclasses import dataclass

from strop.base.events import Plan
from strop.schemas.run import Manifest, Segment
from strop.storage.run_directory import RunDirectory


@dataclass(frozen=True)
class ActiveSegment:
    run_directory: RunDirectory
    manifest: Manifest

    @property
    def number(self) -> int:
        """The segment's position in the run, from 1."""
        return len(self.manifest["legs"])

    @property
    def record(self) -> Segment:
        """The segment's entry in the manifest. `save_record` writes changes to it."""
        return self.manifest["legs"][-1]

    @property
    def plan(self) -> Plan:
        return self.record["plan"]

    def save_record(self) -> None:
        """Writes the manifest, with the current `record`, to run.json."""
        self.run_directory.save_manifest(self.manifest)
