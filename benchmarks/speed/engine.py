"""The embedded engine against one `generate` call per request, with a 300-token shared prefix."""

import argparse
import csv
import importlib.resources
import time

import torch

from strop.models.model import Request
from strop.models.providers.local_engine import Engine, GenerationRequest

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
parser.add_argument("--dtype", default="float32")
parser.add_argument("--requests", type=int, default=32)
args = parser.parse_args()

engine = Engine(args.model, args.dtype)
tickets = list(csv.reader((importlib.resources.files("strop") / "demo/tickets.csv").open()))[1:]
shared_messages = [{"role": "system", "content": "Name the team that should handle the message."}]
while len(engine.encode_request(Request(shared_messages))) < 300:
    message, team = tickets.pop()
    shared_messages += [
        {"role": "user", "content": message},
        {"role": "assistant", "content": team},
    ]
requests = [
    Request([*shared_messages, {"role": "user", "content": message}], {"max_tokens": 4})
    for message, _ in tickets[: args.requests]
]

start_time, sequential_outputs = time.monotonic(), []
for request in requests:
    ids = torch.tensor([engine.encode_request(request)], device=engine.model.device)
    output = engine.model.generate(
        ids, attention_mask=torch.ones_like(ids), max_new_tokens=4, do_sample=False
    )
    sequential_outputs.append(
        engine.tokenizer.decode(output[0, ids.shape[1] :], skip_special_tokens=True)
    )
sequential_seconds = time.monotonic() - start_time

start_time, batched_outputs = time.monotonic(), {}
engine.generate_responses(
    [
        GenerationRequest(r, lambda response, n=n: batched_outputs.update({n: response.text}))
        for n, r in enumerate(requests)
    ]
)
batched_seconds = time.monotonic() - start_time

equal_count = sum(batched_outputs[n] == text for n, text in enumerate(sequential_outputs))
prefix, speed_up = (
    len(engine.encode_request(Request(shared_messages))),
    sequential_seconds / batched_seconds,
)
print(
    f"generate {sequential_seconds:.1f} s, engine {batched_seconds:.1f} s: "
    f"{speed_up:.1f} times as fast"
)
print(f"{equal_count} of {len(requests)} outputs agree; the prefix is {prefix} tokens")
