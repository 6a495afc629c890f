"""Tiny embedding models with random weights, as sentence-transformers saves them and as llama.cpp converts them."""

import string
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from modelgen.gguf_file import F32, TensorHeader
from modelgen.tiny import VOCABULARY, Model, float_weights
from modelgen.tiny_checkpoint import checkpoint_tensors, settings_files, write_json_files, write_safetensors
from modelgen.tiny_gguf import float_tensors, gguf_keys, write_single

WIDTH, INNER, LAYERS, HEADS, POSITIONS = 64, 96, 2, 4, 160
SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
LETTERS = [*string.ascii_lowercase, *string.digits, "ß", "σ", "船"]
PIECES = [*SPECIAL, *LETTERS, *(f"##{letter}" for letter in LETTERS), *".,!?'-[]«", "the", "ship", "load", "##ing"]
QWEN = Model("qwen3_embedding", "qwen3", "qwen3", width=WIDTH, head_size=32, qk_norm="head")
# For each part of a layer: its name in a checkpoint and in a GGUF, and its weight's shape.
LAYER = {
    "attention.self.query": ("attn_q", (WIDTH, WIDTH)),
    "attention.self.key": ("attn_k", (WIDTH, WIDTH)),
    "attention.self.value": ("attn_v", (WIDTH, WIDTH)),
    "attention.output.dense": ("attn_output", (WIDTH, WIDTH)),
    "attention.output.LayerNorm": ("attn_output_norm", (WIDTH,)),
    "intermediate.dense": ("ffn_up", (INNER, WIDTH)),
    "output.dense": ("ffn_down", (WIDTH, INNER)),
    "output.LayerNorm": ("layer_output_norm", (WIDTH,)),
}


def _bert_tensors() -> list[tuple[str, str, np.ndarray]]:
    rng = np.random.default_rng(17)
    tables = {"word": ("token_embd", len(PIECES)), "position": ("position_embd", POSITIONS)}
    tables["token_type"] = ("token_types", 2)
    tensors = [
        (f"embeddings.{kind}_embeddings.weight", f"{name}.weight", rng.normal(size=(rows, WIDTH)))
        for kind, (name, rows) in tables.items()
    ]
    parts: dict[str, tuple[str, tuple[int, ...]]] = {"embeddings.LayerNorm": ("token_embd_norm", (WIDTH,))}
    for i in range(LAYERS):
        parts |= {f"encoder.layer.{i}.{own}": (f"blk.{i}.{name}", shape) for own, (name, shape) in LAYER.items()}
    for own, (name, shape) in parts.items():
        weight = rng.normal(1, 0.2, shape) if len(shape) == 1 else rng.normal(0, shape[1] ** -0.5, shape)
        tensors += [(f"{own}.weight", f"{name}.weight", weight)]
        tensors += [(f"{own}.bias", f"{name}.bias", rng.normal(0, 0.2, shape[0]))]
    return [(own, name, values.astype("<f4")) for own, name, values in tensors]


def _write_folder(folder: Path, files: Mapping[str, object], tensors: list[tuple[str, np.ndarray]], mode: str) -> None:
    steps = {"Transformer": "", "Pooling": "1_Pooling", "Normalize": "2_Normalize"}
    modules = [
        {"idx": i, "name": str(i), "path": path, "type": f"sentence_transformers.models.{kind}"}
        for i, (kind, path) in enumerate(steps.items())
    ]
    pooling = {f"pooling_mode_{each}": each == mode for each in ("cls_token", "mean_tokens", "lasttoken")}
    (folder / "1_Pooling").mkdir(parents=True, exist_ok=True)
    own = {"modules.json": modules, "1_Pooling/config.json": pooling | {"word_embedding_dimension": WIDTH}}
    write_json_files(folder, {**files, **own, "sentence_bert_config.json": {"max_seq_length": POSITIONS - 10}})
    write_safetensors(folder / "model.safetensors", tensors)


def _around(before: list[str], after: str, ids: Mapping[str, int]) -> dict[str, object]:
    steps = [{"SpecialToken": {"id": token, "type_id": 0}} for token in (*before, after)]
    steps.insert(len(before), {"Sequence": {"id": "A", "type_id": 0}})
    tokens = {token: {"id": token, "ids": [ids[token]], "tokens": [token]} for token in (*before, after)}
    return {"type": "TemplateProcessing", "single": steps, "pair": steps, "special_tokens": tokens}


def _bert_files() -> dict[str, object]:
    ids = {piece: i for i, piece in enumerate(PIECES)}
    flags = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": False, "special": True}
    cleaning = {"clean_text": True, "handle_chinese_chars": True, "strip_accents": None, "lowercase": True}
    pieces = {"unk_token": "[UNK]", "continuing_subword_prefix": "##", "max_input_chars_per_word": 100, "vocab": ids}
    sizes = {"hidden_size": WIDTH, "intermediate_size": INNER, "num_hidden_layers": LAYERS, "vocab_size": len(ids)}
    sizes |= {"num_attention_heads": HEADS, "max_position_embeddings": POSITIONS, "type_vocab_size": 2}
    return {
        "config.json": {"model_type": "bert", "architectures": ["BertModel"], "layer_norm_eps": 1e-12, **sizes},
        "tokenizer_config.json": {"tokenizer_class": "BertTokenizer", "do_lower_case": True},
        "tokenizer.json": {
            "version": "1.0",
            "added_tokens": [{"id": ids[token], "content": token, **flags} for token in SPECIAL],
            "normalizer": {"type": "BertNormalizer", **cleaning},
            "pre_tokenizer": {"type": "BertPreTokenizer"},
            "post_processor": _around(["[CLS]"], "[SEP]", ids),
            "model": {"type": "WordPiece", **pieces},
        },
    }


def _bert_keys() -> dict[str, object]:
    own = {"block_count": LAYERS, "context_length": POSITIONS, "embedding_length": WIDTH, "pooling_type": 1}
    own |= {"feed_forward_length": INNER, "attention.head_count": HEADS, "attention.causal": False}
    spelled = [p if p in SPECIAL else p[2:] if p.startswith("##") else f"\u2581{p}" for p in PIECES]
    return {
        "general.architecture": "bert",
        "bert.attention.layer_norm_epsilon": 1e-12,
        **{f"bert.{key}": value for key, value in own.items()},
        "tokenizer.ggml.model": "bert",
        "tokenizer.ggml.tokens": spelled,
        "tokenizer.ggml.token_type": [3 if piece in SPECIAL else 1 for piece in PIECES],
        "tokenizer.ggml.unknown_token_id": PIECES.index("[UNK]"),
        "tokenizer.ggml.seperator_token_id": PIECES.index("[SEP]"),
    }


def _write_qwen(out: Path) -> None:
    """It has no head, nothing before its tensors' names, and an end of text after each input."""
    model = QWEN
    weights = {name: values for name, values in float_weights(model).items() if name != "output.weight"}
    files = settings_files(model, {"architectures": ["Qwen3Model"]})
    end = VOCABULARY.tokens[VOCABULARY.bos]
    for name, more in (
        ("tokenizer.json", {"post_processor": _around([], end, {end: VOCABULARY.bos})}),
        ("tokenizer_config.json", {"pad_token": end, "chat_template": None}),
    ):
        settings = files[name]
        assert isinstance(settings, dict)
        files[name] = {key: value for key, value in (settings | more).items() if key != "add_bos_token"}
    tensors = [(name.removeprefix("model."), values) for name, values in checkpoint_tensors(model, weights)]
    _write_folder(out / model.name, files, tensors, "lasttoken")
    keys = {
        "qwen3.pooling_type": 3,
        "tokenizer.ggml.add_eos_token": True,
        "tokenizer.ggml.eos_token_id": VOCABULARY.bos,
    }
    write_single(out / f"{model.name}.gguf", gguf_keys(model) | keys, float_tensors(model, weights))


def write_embedders(out: Path) -> None:
    tensors = _bert_tensors()
    for name, mode in (("bert", "mean_tokens"), ("bert_cls", "cls_token")):
        _write_folder(out / name, _bert_files(), [(own, values) for own, _, values in tensors], mode)
    headed = [(TensorHeader(name, values.shape[::-1], F32), values) for _, name, values in tensors]
    write_single(out / "bert.gguf", _bert_keys(), headed)
    _write_qwen(out)
