"""Sizes past which input is refused. The reference page lists them."""

MAX_ROWS = 1_000_000
MAX_COLUMNS = 1_000
MAX_FILE_BYTES = 1 << 30
MAX_CELL_CHARS = 1_000_000
MAX_PROMPT_CHARS = 1_000_000
MAX_LABELS, MAX_LABEL_CHARS = 2_000, 60
MAX_NESTING_DEPTH = 32
MAX_RESPONSE_CHARS = 1_000_000
MAX_IMAGE_BYTES = 20 << 20
MAX_PROMPT_FILE_BYTES = 20 << 20
MAX_YAML_VALUES = 5_000_000  # with each alias counted as what it stands for
# These limit the rendering of a template on one row.
MAX_RENDER_SECONDS, MAX_RENDER_BYTES, MAX_RENDERED_CHARS = 2, 500 << 20, 100_000_000
MAX_STEPS_PER_ROLLOUT = 200
