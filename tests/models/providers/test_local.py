"""The embedded engine, with small models."""

import json

import pytest
import torch
import transformers

import strop
from strop.models.model import Request, build_object_schema, build_response_format
from strop.models.providers.local_engine import Engine, GenerationRequest

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
CHAT = [{"role": "user", "content": "Write a poem."}]
QUESTIONS = [
    "Name a fruit.",
    "What is the capital of France?",
    "Name a fruit.",
    "Count to three, please.",
]


def generate_responses(engine, chats, **params):
    responses = {}
    engine.generate_responses(
        [
            GenerationRequest(
                Request(chat, params),
                lambda response, index=index: responses.update({index: response}),
            )
            for index, chat in enumerate(chats)
        ]
    )
    return [responses[index] for index in range(len(chats))]


def assert_matches_generate(engine):
    for system in ("Be brief.", "Be brief.", "Be brief and kind."):  # later rounds reuse a prefix
        chats = [
            [{"role": "system", "content": system}, {"role": "user", "content": question}]
            for question in QUESTIONS
        ]
        for chat, response in zip(
            chats, generate_responses(engine, chats, max_tokens=8), strict=True
        ):
            ids = torch.tensor([engine.encode_request(Request(chat))], device=engine.model.device)
            expected_ids = engine.model.generate(
                ids, attention_mask=torch.ones_like(ids), max_new_tokens=8, do_sample=False
            )
            assert response.text == engine.tokenizer.decode(
                expected_ids[0, ids.shape[1] :], skip_special_tokens=True
            )


def create_random_engine(directory, **config_options):
    """Returns an engine with the real tokenizer and two small layers of random weights."""
    torch.manual_seed(0)
    tokenizer = transformers.AutoTokenizer.from_pretrained(NAME)
    config = transformers.Qwen2Config(
        vocab_size=len(tokenizer),
        initializer_range=0.5,
        hidden_size=32,
        intermediate_size=32,
        num_attention_heads=2,
        num_key_value_heads=2,
        num_hidden_layers=2,
        max_position_embeddings=256,
        **config_options,
    )
    transformers.Qwen2ForCausalLM(config).save_pretrained(directory)
    tokenizer.save_pretrained(directory)
    return Engine(str(directory), "float32")


@pytest.fixture(scope="module")
def engine(tmp_path_factory):
    return create_random_engine(tmp_path_factory.mktemp("model"))


def test_batched_output_matches_transformers_generate(engine):
    assert_matches_generate(engine)


def test_sliding_window_output_matches_transformers_generate(tmp_path):
    window_options = {"use_sliding_window": True, "sliding_window": 6, "max_window_layers": 1}
    assert_matches_generate(create_random_engine(tmp_path, **window_options))


def test_response_schema_is_enforced(engine):
    schema = build_object_schema({"mood": {"enum": ["glad", "sad"]}})
    [response] = generate_responses(engine, [CHAT], response_format=build_response_format(schema))
    assert json.loads(response.text)["mood"] in ("glad", "sad")


def test_seed_determines_sampled_output(engine):
    texts = [
        generate_responses(engine, [CHAT], temperature=1, seed=seed, max_tokens=8)[0].text
        for seed in (1, 1, 2)
    ]
    assert texts[0] == texts[1] != texts[2]


def test_prompt_over_context_length_overflows(engine):
    [response] = generate_responses(engine, [[{"role": "user", "content": "a " * 300}]])
    assert response.finish == "overflow"


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_pretrained_model_generates_output_and_is_cached():
    rows = [{"text": "What is the capital of France?", "label": "Paris"}]
    options = {"student": f"hf/{NAME}", "max_tokens": 10, "metric": "exact", "extract": "Paris"}
    first, second = (strop.evaluate("Be brief.", rows, **options) for _ in range(2))
    assert (first.score, second.score) == (1, 1)
    assert first.usage.student.output_tokens > 1
    assert (first.usage.student.cached_calls, second.usage.student.cached_calls) == (0, 1)
