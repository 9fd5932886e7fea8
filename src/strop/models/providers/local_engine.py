"""Batched generation with Transformers, computing each shared prefix once.

A batch is packed into one sequence as a trie of its tokens. The attention mask lets a token see
only its own ancestors, so each request gets the result that it would get alone, with no padding.
"""

import functools
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import llguidance
import llguidance.hf
import numpy as np
import torch
import transformers

from strop.base.errors import StropError
from strop.base.text import to_text
from strop.models.model import Request, Response, Usage

BATCH_TOKENS = 3072  # attention over the packed sequence is quadratic
CHUNK_TOKENS = 512
DEFAULT_MAX_TOKENS = 512
_ROOT = -1


@dataclass
class GenerationRequest:
    request: Request
    deliver_response: Callable[[Response], None]
    is_cancelled: Callable[[], bool] = lambda: False


@dataclass
class _Sequence:
    job: GenerationRequest
    prompt: list[int]
    limit: int
    generator: torch.Generator
    grammar: Any
    path: list[int] = field(default_factory=list)  # its nodes in the trie
    output: list[int] = field(default_factory=list)


@dataclass
class _Trie:
    nodes: list[tuple[int, int, int]] = field(default_factory=list)  # parent, token, position
    children: dict[tuple[int, int], int] = field(default_factory=dict)

    def add_node(self, parent: int, token: int, is_unique: bool = False) -> int:
        """Returns the child of `parent` for `token`, which is never shared if `is_unique`."""
        if is_unique or (parent, token) not in self.children:
            self.children[parent, token] = len(self.nodes)
            self.nodes.append((parent, token, 0 if parent == _ROOT else self.nodes[parent][2] + 1))
        return self.children[parent, token]

    def build_attention_mask(self) -> Any:
        """Returns a matrix of the nodes that each node attends to: itself and its ancestors."""
        mask = np.eye(len(self.nodes), dtype=bool)
        for node, (parent, _, _) in enumerate(self.nodes):
            if parent != _ROOT:
                mask[node] |= mask[parent]
        return mask


class Engine:
    def __init__(self, name: str, dtype: str | None = None) -> None:
        transformers.logging.set_verbosity_error()  # type: ignore[no-untyped-call]
        transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
        device = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
        try:
            self.tokenizer: Any = transformers.AutoTokenizer.from_pretrained(
                name, trust_remote_code=False
            )
            model: Any = transformers.AutoModelForCausalLM.from_pretrained(
                name, dtype=dtype or _select_fastest_dtype(device), trust_remote_code=False
            )
        except (OSError, ValueError) as error:
            raise StropError(f"Cannot load hf/{name}: {str(error).splitlines()[0]}") from error
        self.model = model.to(device).eval()
        config = model.config.get_text_config()
        self._layer_types = set(getattr(config, "layer_types", None) or ())
        self._window = getattr(config, "sliding_window", None)
        if not model.is_backend_compatible() or self._layer_types - {
            "full_attention",
            "sliding_attention",
        }:
            raise StropError(
                f"hf/{name} is not a plain attention model. Serve it, with --base-url."
            )
        if not self.tokenizer.chat_template:
            raise StropError(f"hf/{name} is not a chat model: it has no chat template.")
        self._context_tokens = config.max_position_embeddings
        eos_ids = np.ravel(model.generation_config.eos_token_id or []).tolist()
        self._eos_ids = {self.tokenizer.eos_token_id, *eos_ids}
        self._lock = threading.Lock()
        self._clear_cache()

    def encode_request(self, request: Request) -> list[int]:
        """Returns the token ids of `request`'s messages, in the model's chat template."""
        messages = [
            {**message, "content": to_text(message["content"])} for message in request.messages
        ]
        text = self.tokenizer.apply_chat_template(
            messages, add_generation_prompt=True, tokenize=False, enable_thinking=False
        )
        return list(self.tokenizer.encode(text, add_special_tokens=False))

    def generate_responses(self, jobs: Sequence[GenerationRequest]) -> None:
        """Generates a response for each of `jobs`, and delivers it as soon as it is complete."""
        with self._lock, torch.inference_mode():
            # Sorted, so that prompts with a common prefix share a batch.
            pending = sorted(
                self._create_sequences(jobs), key=lambda sequence: sequence.prompt, reverse=True
            )
            try:
                while pending := [
                    sequence for sequence in pending if not sequence.job.is_cancelled()
                ]:
                    self._generate_batch(pending)
            except BaseException:
                self._clear_cache()
                raise

    def _clear_cache(self) -> None:
        self._trie, self._cache = _Trie(), transformers.DynamicCache()

    def _create_sequences(self, jobs: Sequence[GenerationRequest]) -> Iterator[_Sequence]:
        for job in jobs:
            prompt, params = self.encode_request(job.request), job.request.params
            available_tokens = self._context_tokens - len(prompt)
            if available_tokens <= 0:
                job.deliver_response(Response("", "overflow", Usage()))
                continue
            limit = min(available_tokens, params.get("max_tokens", DEFAULT_MAX_TOKENS))
            generator = torch.Generator().manual_seed(params.get("seed", 0))
            yield _Sequence(job, prompt, limit, generator, self._build_grammar(params))

    def _generate_batch(self, pending: list[_Sequence]) -> None:
        """Removes one batch from the end of `pending`, and runs it."""
        trie, cached_count, batch = self._trie, len(self._trie.nodes), list[_Sequence]()
        while pending and (
            not batch or len(trie.nodes) + 16 * len(batch) < cached_count + BATCH_TOKENS
        ):
            sequence, node = pending.pop(), _ROOT
            for offset_from_end, token in enumerate(sequence.prompt, 1 - len(sequence.prompt)):
                # The last token is always computed, since its logits are not kept.
                node = trie.add_node(node, token, is_unique=not offset_from_end)
                sequence.path.append(node)
            batch.append(sequence)
        mask, last_nodes = trie.build_attention_mask(), [sequence.path[-1] for sequence in batch]
        chunks = []
        for start in range(cached_count, len(mask), CHUNK_TOKENS):
            if all(sequence.job.is_cancelled() for sequence in batch):
                return self._clear_cache()
            stop = min(start + CHUNK_TOKENS, len(mask))
            logit_indices = [end - start for end in last_nodes if start <= end < stop]
            chunks.append(self._compute_logits(mask[start:stop, :stop], logit_indices))
        self._decode_batch(batch, torch.cat(chunks), mask[last_nodes])
        return self._retain_shared_prefixes(batch, cached_count)

    def _decode_batch(self, active: list[_Sequence], logits: Any, mask: Any) -> None:
        leaves = [sequence.path[-1] for sequence in active]
        while running_indices := [
            i for i, sequence in enumerate(active) if self._append_token(sequence, logits[i])
        ]:
            leaves = [
                self._trie.add_node(leaves[i], active[i].output[-1], is_unique=True)
                for i in running_indices
            ]
            active = [active[i] for i in running_indices]
            mask = np.hstack([mask[running_indices], np.eye(len(running_indices), dtype=bool)])
            logits = self._compute_logits(mask, list(range(len(running_indices))))

    def _compute_logits(self, mask: Any, logit_indices: list[int]) -> Any:
        """Computes one node for each row of `mask`. Returns the logits at `logit_indices`."""
        nodes = torch.tensor(self._trie.nodes[: mask.shape[1]], device=self.model.device)
        new_nodes = nodes[-len(mask) :]
        full_mask = torch.from_numpy(mask).to(self.model.device)
        window_mask = (
            full_mask & (new_nodes[:, 2:] - nodes[:, 2] < self._window)
            if self._window
            else full_mask
        )
        masks = {
            name: torch.where(allowed, 0, -torch.inf).to(self.model.dtype)[None, None]
            for name, allowed in (("full_attention", full_mask), ("sliding_attention", window_mask))
        }
        output = self.model(
            input_ids=new_nodes[None, :, 1],
            position_ids=new_nodes[None, :, 2],
            attention_mask=masks if len(self._layer_types) > 1 else masks[self._only_layer_type],
            cache=self._cache,
            logits_to_keep=torch.tensor(logit_indices, dtype=torch.long, device=self.model.device),
        )
        return output.logits[0].float().cpu()

    @property
    def _only_layer_type(self) -> str:
        return str(next(iter(self._layer_types), "sliding_attention"))

    def _append_token(self, sequence: _Sequence, logits: Any) -> bool:
        """Appends one token to `sequence`. Returns False once it has ended."""
        grammar, params = sequence.grammar, sequence.job.request.params
        if grammar:
            allowed = np.frombuffer(grammar.compute_logit_bias(), np.uint8)[: len(logits)] > 0
            logits = logits[: len(allowed)].masked_fill(~torch.from_numpy(allowed), -torch.inf)
        if temperature := params.get("temperature"):
            probabilities = (logits / temperature).softmax(-1)
            token = int(torch.multinomial(probabilities, 1, generator=sequence.generator))
        else:
            token = int(logits.argmax())
        sequence.output.append(token)
        if grammar:
            grammar.consume_token(token)
        has_ended = token in self._eos_ids or bool(grammar and grammar.is_stopped())
        if not has_ended and len(sequence.output) < sequence.limit:
            return not sequence.job.is_cancelled()
        text = self.tokenizer.decode(sequence.output, skip_special_tokens=True)
        counts = len(sequence.prompt), len(sequence.output)
        sequence.job.deliver_response(
            Response(text, "stop" if has_ended else "length", Usage(*counts))
        )
        return False

    def _retain_shared_prefixes(self, batch: list[_Sequence], cached_count: int) -> None:
        """Keeps the cached prefixes that this batch shared, within itself or with the last one."""
        use_counts = Counter(node for sequence in batch for node in sequence.path[:-1])
        retained_nodes = sorted(
            node
            for node, count in use_counts.items()
            if count > 1 or node < cached_count or len(batch) == 1
        )
        trie, renumbered = _Trie(), {_ROOT: _ROOT}
        for node in retained_nodes:
            parent, token, _ = self._trie.nodes[node]
            renumbered[node] = trie.add_node(renumbered[parent], token, is_unique=True)
        self._trie = trie
        index = torch.tensor(retained_nodes, dtype=torch.long, device=self.model.device)
        layer: Any
        for layer in self._cache.layers:
            layer.keys, layer.values = layer.keys[:, :, index], layer.values[:, :, index]

    def _build_grammar(self, params: Any) -> Any:
        schema = params.get("response_format", {}).get("json_schema", {}).get("schema")
        if schema is None:
            return None
        spacing = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
        grammar = llguidance.LLMatcher.grammar_from_json_schema(schema, defaults=spacing)  # type: ignore[arg-type]
        if error_message := llguidance.LLMatcher.validate_grammar(grammar):
            raise StropError(f"Cannot use the response schema: {error_message}")
        return llguidance.LLMatcher(self._vocabulary, grammar, log_level=0)

    @functools.cached_property
    def _vocabulary(self) -> Any:
        return llguidance.hf.from_tokenizer(self.tokenizer)


def _select_fastest_dtype(device: torch.device) -> str:
    """A CPU without bfloat16 instructions emulates them, slower than it runs float32."""
    features = torch.cpu.get_capabilities()
    has_bfloat16 = any(features.get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))
    return "auto" if device.type != "cpu" else "bfloat16" if has_bfloat16 else "float32"
