"""Time and memory to slice 100,000 traces: python -m benchmarks.speed.slicing [SELECTOR]"""

import random
import resource
import sys
import time

from strop.base.events import EventEmitter
from strop.base.options import Options
from strop.evaluation.trace import Trace
from strop.tasks.loader import load_task
from strop.tasks.slicing import build_slicer

rng = random.Random(0)
vocabulary = [f"word{n}" for n in range(20_000)]
rows = [
    {
        "text": " ".join(vocabulary[int(20_000 * rng.random() ** 3)] for _ in range(30)),
        "region": rng.choice(["north", "south", "east", "west"]),
        "amount": rng.randrange(1000),
        "label": rng.choice(["yes", "no"]),
    }
    for _ in range(100_000)
]
task = load_task(Options("Decide.", rows, selector=[*sys.argv, "tree"][1]), EventEmitter())
metric, traces = task.build_metric("exact"), []
for example in task.examples:
    is_error = rng.random() < (0.5 if example.row["region"] == "north" else 0.1)
    output = "yes" if (example.target == "yes") != is_error else "no"
    traces.append(Trace(example, output, metric.score(output, example)))

start_time = time.monotonic()
top = build_slicer(task, metric).collect_evidence(traces, "contrastive", rng).slices[0]
megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
print(f"{time.monotonic() - start_time:.1f} s, {megabytes:.0f} MB; the top slice is: {top.rule}")
