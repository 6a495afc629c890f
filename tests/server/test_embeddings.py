"""Embeddings, against those that sentence-transformers gave for the same tiny models."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import openai
import pytest

RECORDED = json.loads((Path(__file__).parent.parent / "data" / "embeddings.json").read_text())
TEXTS = RECORDED["texts"]
CUT = {"truncate_prompt_tokens": max(RECORDED["bert"]["tokens"])}


def embed(server, texts, **fields):
    return [row["embedding"] for row in server.json("/v1/embeddings", {"input": texts} | CUT | fields)["data"]]


@pytest.fixture
def bert(serve, models):
    return serve(model=models / "embedders" / "bert")


@pytest.mark.parametrize("name", ["bert", "bert.gguf", "bert_cls", "qwen3_embedding", "qwen3_embedding.gguf"])
def test_they_are_those_of_sentence_transformers_whatever_their_batch_mates(serve, models, name):
    server = serve("--kv-type", "f32", model=models / "embedders" / name)
    expected = RECORDED[name.removesuffix(".gguf")]
    together = embed(server, TEXTS * 6)
    np.testing.assert_allclose(together[: len(TEXTS)], expected["embeddings"], atol=5e-5)
    with ThreadPoolExecutor(4) as pool:
        alone = list(pool.map(lambda text: server.json("/v1/embeddings", {"input": text} | CUT), TEXTS))
    assert [reply["data"][0]["embedding"] for reply in alone] * 6 == together
    assert [reply["usage"]["prompt_tokens"] for reply in alone] == expected["tokens"]


@pytest.mark.measures_memory
@pytest.mark.parametrize("name", ["bert", "qwen3_embedding"])
def test_the_least_memory_gives_the_same_bits(serve, models, plimsoll, name):
    model, flags = models / "embedders" / name, ("--context", 150)
    least = plimsoll("plan", model, "--serve", "--threads", 1, *flags, "--json").json["min_memory_bytes"]
    assert embed(serve(*flags, "--memory", least, model=model), TEXTS) == embed(serve(*flags, model=model), TEXTS)


def test_the_official_client_gets_them_in_base64_and_shortened(bert):
    create = bert.openai(strict=False).embeddings.create
    whole = create(model="any", input=TEXTS[:3])
    assert whole.model == "bert" and [row.index for row in whole.data] == [0, 1, 2]
    assert np.array_equal(np.float32([row.embedding for row in whole.data]), np.float32(embed(bert, TEXTS[:3])))
    start = np.array(whole.data[0].embedding[:8])
    short = create(model="any", input=TEXTS[0], dimensions=8).data[0].embedding
    np.testing.assert_allclose(short, start / np.linalg.norm(start), atol=1e-6)


def test_a_long_text_is_refused_unless_it_may_be_cut(bert):
    with pytest.raises(openai.BadRequestError, match="input 1 is too long.*maximum context length is 150"):
        bert.openai().embeddings.create(model="any", input=["short", TEXTS[-1]])
    cut = bert.json("/v1/embeddings", {"input": [TEXTS[-1], TEXTS[-1] * 200], "truncate": True})["data"]
    assert [row["embedding"] for row in cut] == embed(bert, TEXTS[-1]) * 2


@pytest.mark.parametrize(
    ("route", "body", "words"),
    [
        ("/v1/embeddings", {"input": [[1, 2]]}, "check_embedding_ctx_length"),
        ("/v1/embeddings", {"input": "x", "dimensions": 65}, "from 1 to 64"),
        ("/v1/embeddings", {}, "input is missing"),
        ("/v1/completions", {"prompt": "x"}, "embedding model"),
    ],
)
def test_refusals_name_their_cause(bert, route, body, words):
    assert words in bert.json(route, body, status=400)["error"]["message"]


def test_a_chat_model_gives_none_and_an_embedding_model_no_text(server, plimsoll, models):
    assert "take an embedding model" in server.json("/v1/embeddings", {"input": "x"}, status=400)["error"]["message"]
    for words in (["run", "Hello"], ["run", "--raw", "Hello"], ["bench", "--prompt-tokens", 4]):
        assert "embedding model" in plimsoll(words[0], models / "embedders" / "bert", *words[1:], status=2).stderr


@pytest.mark.parametrize(
    ("file", "content", "words"),
    [
        ("modules.json", [{"type": "sentence_transformers.models.Dense", "path": "2_Dense"}], "2_Dense"),
        ("1_Pooling/config.json", {"pooling_mode_max_tokens": True}, "1_Pooling/config.json"),
    ],
)
def test_steps_that_would_be_left_out_are_refused(plimsoll, models, tmp_path, file, content, words):
    folder = shutil.copytree(models / "embedders" / "bert", tmp_path / "bert")
    (folder / file).write_text(json.dumps(content))
    assert words in plimsoll("plan", folder, status=4).stderr
