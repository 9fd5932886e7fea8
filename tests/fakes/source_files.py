"""A system that reads its prompt files, without the cost of a process for each rollout."""

from pathlib import Path

from strop.base.events import EventEmitter
from strop.evaluation.systems.base import System
from strop.evaluation.systems.registry import SYSTEMS
from strop.evaluation.trace import Rollout
from strop.tasks.loader import load_task
from strop.tasks.options_loader import load_options
from tests.fakes.prompt_files import ROWS, build_messages


class InProcessApplication(System):
    """Sends all of the candidate's text, and then the ticket."""

    has_stages = fills_templates = uses_student = reads_prompt_files = True
    supports_message_edits = records_steps = has_variable_call_count = False

    @classmethod
    def matches_options(cls, options):
        return True

    async def run(self, candidate, example, models, sample_index):
        messages = build_messages(("system", candidate.text), ("user", example.row["text"]))
        response = await models["student"].complete_request(messages, sample_index)
        return Rollout(response.text, response.finish, usage=response.usage)


def select_in_process_application(monkeypatch):
    monkeypatch.setattr(
        "strop.evaluation.systems.registry.SYSTEMS", [InProcessApplication, *SYSTEMS]
    )


def write_files(texts_by_name):
    for name, text in texts_by_name.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(text.encode())


def load_file_task(prompts=(), on_event=None, **options):
    return load_task(load_options({"data": ROWS[:3], **options}), EventEmitter(on_event), prompts)


def render_files_by_path(task, candidate):
    """Returns the content of each file under `candidate`, by its path from the directory."""
    contents = task.render_files(candidate).items()
    return {path.relative_to(Path.cwd().resolve()).as_posix(): text for path, text in contents}


def replace_section_text(prompt, old, new):
    """Returns `prompt` with `old` replaced by `new` in every section."""
    for section in prompt.all_sections:
        if old in section.body:
            prompt = prompt.rewrite(section.name, section.body.replace(old, new))
    return prompt
