"""Tiny Gemma 3 and Gemma 4, in the folders that their makers publish, those that transformers 5.27 saves, and GGUF."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from modelgen.gguf_file import F32, TensorHeader
from modelgen.tiny import CONTEXT, NORM_EPSILON, VOCABULARY, Draw, Weights, draw_floats
from modelgen.tiny_checkpoint import write_json_files, write_safetensors
from modelgen.tiny_gguf import write_single

WIDTH, DENSE_WIDTH, EXPERT_WIDTH, EXPERTS_USED = 64, 96, 32, 3
WINDOW = 37
FULL_BASE, SLIDING_BASE = 5e5, 2e3
ROTATED_SHARE = 0.25  # of a full layer's pairs, in Gemma 4
STRETCH = 8.0  # of a full layer's positions, in Gemma 3


@dataclass(frozen=True)
class Heads:
    kv_heads: int
    size: int


@dataclass(frozen=True)
class Gemma:
    name: str
    model_type: str  # one that ends in _text is saved by transformers; the others are multimodal, as published
    slides: tuple[bool, ...]
    heads: int
    sliding: Heads
    full: Heads
    experts: int = 0
    values_from_keys: bool = False
    logit_cap: float | None = None
    epsilon: float = NORM_EPSILON

    @property
    def architecture(self) -> str:
        return self.model_type[:6]

    @property
    def published(self) -> bool:
        return not self.model_type.endswith("_text")


# Its heads and epsilon are transformers' defaults, which the published config.json leaves out.
GEMMA3 = Gemma("gemma3", "gemma3", (*[True] * 5, False), 8, Heads(4, 16), Heads(4, 16), epsilon=1e-6)
GEMMA4 = Gemma("gemma4", "gemma4_unified", (True, False), 2, Heads(2, 32), Heads(1, 512), 0, True, 4.0)
GEMMA4_MOE = Gemma("gemma4moe", "gemma4", (True, True, False), 4, Heads(2, 16), Heads(1, 64), 8, True, 4.0)
GEMMAS = (
    GEMMA3,
    replace(GEMMA3, name="gemma3_text", model_type="gemma3_text", slides=(False, True), logit_cap=4.0),
    GEMMA4,
    GEMMA4_MOE,
    replace(GEMMA4_MOE, name="gemma4moe_text", model_type="gemma4_text", slides=(True, False), values_from_keys=False),
)

# A tensor's name in GGUF, its name in a checkpoint, and how it is drawn.
Tensor = tuple[str, str, Draw]


def _matrix(gguf: str, checkpoint: str, *shape: int, gain: float = 1.0) -> Tensor:
    suffix = "" if len(shape) == 3 else ".weight"
    return f"{gguf}.weight", checkpoint + suffix, Draw("", shape, gain * shape[-1] ** -0.5)


def _norm(gguf: str, checkpoint: str, length: int = WIDTH, mean: float = 0.8) -> Tensor:
    return f"{gguf}.weight", f"{checkpoint}.weight", Draw("", (length,), 0.25 * mean, mean)


def _attention(model: Gemma, slides: bool) -> Iterator[Tensor]:
    kv = model.sliding if slides else model.full
    # Gemma 4 does not scale its scores, so these norms' gains do.
    sharpness = 1.2 * (kv.size**-0.25 if model.architecture == "gemma4" else 1)
    yield _norm("attn_norm", "input_layernorm")
    yield _matrix("attn_q", "self_attn.q_proj", model.heads * kv.size, WIDTH)
    yield _matrix("attn_k", "self_attn.k_proj", kv.kv_heads * kv.size, WIDTH)
    if slides or not model.values_from_keys:
        yield _matrix("attn_v", "self_attn.v_proj", kv.kv_heads * kv.size, WIDTH)
    yield _norm("attn_q_norm", "self_attn.q_norm", kv.size, sharpness)
    yield _norm("attn_k_norm", "self_attn.k_norm", kv.size, sharpness)
    yield _matrix("attn_output", "self_attn.o_proj", WIDTH, model.heads * kv.size)
    yield _norm("post_attention_norm", "post_attention_layernorm")


def _feed_forward(model: Gemma) -> Iterator[Tensor]:
    yield _norm("ffn_norm", "pre_feedforward_layernorm")
    yield _matrix("ffn_gate", "mlp.gate_proj", DENSE_WIDTH, WIDTH)
    yield _matrix("ffn_up", "mlp.up_proj", DENSE_WIDTH, WIDTH)
    yield _matrix("ffn_down", "mlp.down_proj", WIDTH, DENSE_WIDTH)
    yield _norm("post_ffw_norm", "post_feedforward_layernorm")
    if model.architecture == "gemma4":
        yield "layer_output_scale.weight", "layer_scalar", Draw("", (1,), 0.05, 0.6)
    if not model.experts:
        return
    yield "ffn_gate_inp.scale", "router.scale", Draw("", (WIDTH,), 2.0, 6.0)
    yield _matrix("ffn_gate_inp", "router.proj", model.experts, WIDTH, gain=2.0)
    yield "ffn_down_exps.scale", "router.per_expert_scale", Draw("", (model.experts,), 0.4, 1.3)
    yield _matrix("ffn_gate_up_exps", "experts.gate_up_proj", model.experts, 2 * EXPERT_WIDTH, WIDTH)
    yield _matrix("ffn_down_exps", "experts.down_proj", model.experts, WIDTH, EXPERT_WIDTH)
    yield _norm("pre_ffw_norm_2", "pre_feedforward_layernorm_2")
    yield _norm("post_ffw_norm_1", "post_feedforward_layernorm_1")
    yield _norm("post_ffw_norm_2", "post_feedforward_layernorm_2")


def _tensors(model: Gemma) -> Iterator[Tensor]:
    yield _matrix("token_embd", "embed_tokens", len(VOCABULARY.tokens), WIDTH)
    yield _norm("output_norm", "norm", mean=1.4)
    for layer, slides in enumerate(model.slides):
        for gguf, checkpoint, draw in (*_attention(model, slides), *_feed_forward(model)):
            yield f"blk.{layer}.{gguf}", f"layers.{layer}.{checkpoint}", draw


def _weights(model: Gemma) -> tuple[Weights, Weights]:
    """For GGUF and for a checkpoint."""
    rng = np.random.Generator(np.random.SFC64(list(model.name.encode())))
    published_trunk = "language_model.model." if model.architecture == "gemma3" else "model.language_model."
    trunk = published_trunk if model.published else "model."
    in_gguf, in_checkpoint = {}, {}
    for gguf, checkpoint, draw in _tensors(model):
        offset = np.float32(model.architecture == "gemma3" and gguf.endswith("norm.weight"))
        in_checkpoint[trunk + checkpoint] = stored = draw_floats(draw, rng) - offset
        in_gguf[gguf] = stored + offset
    if model.architecture == "gemma4":
        pairs = model.full.size // 2
        in_gguf["rope_freqs.weight"] = np.where(np.arange(pairs) < pairs * ROTATED_SHARE, 1, 1e30).astype("<f4")
    return in_gguf, in_checkpoint


def _text_config(model: Gemma) -> dict[str, object]:
    config: dict[str, object] = {
        "model_type": model.model_type.removesuffix("_text") + "_text",
        "vocab_size": len(VOCABULARY.tokens),
        "hidden_size": WIDTH,
        "intermediate_size": DENSE_WIDTH,
        "num_hidden_layers": len(model.slides),
        "head_dim": model.sliding.size,
        "max_position_embeddings": CONTEXT,
        "sliding_window": WINDOW,
    }
    if model.model_type == "gemma3":
        return config | {
            "query_pre_attn_scalar": model.sliding.size,
            "rope_theta": FULL_BASE,
            "rope_local_base_freq": SLIDING_BASE,
            "rope_scaling": {"rope_type": "linear", "factor": STRETCH},
        }
    scaling: dict[str, object] = {"rope_type": "proportional", "partial_rotary_factor": ROTATED_SHARE}
    if model.architecture == "gemma3":
        scaling = {"rope_type": "linear", "factor": STRETCH}
    config |= {
        "num_attention_heads": model.heads,
        "num_key_value_heads": model.sliding.kv_heads,
        "rms_norm_eps": model.epsilon,
        "hidden_activation": "gelu_pytorch_tanh",
        "final_logit_softcapping": model.logit_cap,
        "layer_types": ["sliding_attention" if slides else "full_attention" for slides in model.slides],
        "rope_parameters": {
            "full_attention": {"rope_theta": FULL_BASE, **scaling},
            "sliding_attention": {"rope_theta": SLIDING_BASE, "rope_type": "default"},
        },
        "tie_word_embeddings": True,
    }
    if model.architecture == "gemma3":
        return config | {"query_pre_attn_scalar": 9, "use_bidirectional_attention": False}
    config |= {
        "attention_k_eq_v": model.values_from_keys,
        "enable_moe_block": model.experts > 0,
        "hidden_size_per_layer_input": 0,
        "num_kv_shared_layers": 0,
        "use_bidirectional_attention": "vision",
    }
    if model.experts:
        config |= {"num_experts": model.experts, "top_k_experts": EXPERTS_USED, "moe_intermediate_size": EXPERT_WIDTH}
    if model.published:
        return config | {"global_head_dim": model.full.size, "num_global_key_value_heads": model.full.kv_heads}
    full = {"head_dim": model.full.size, "num_key_value_heads": model.full.kv_heads}
    return config | {"per_layer_config": {str(i): full for i, slides in enumerate(model.slides) if not slides}}


def _config(model: Gemma) -> dict[str, object]:
    tokens = {"bos_token_id": VOCABULARY.bos, "eos_token_id": VOCABULARY.eos}
    if not model.published:
        return _text_config(model) | tokens
    config: dict[str, object] = {"model_type": model.model_type, "text_config": _text_config(model), **tokens}
    if model.architecture == "gemma3":  # transformers would build one of the published size
        config["vision_config"] = {"hidden_size": 24, "intermediate_size": 8, "num_hidden_layers": 1}
    return config


def _gguf_keys(model: Gemma) -> dict[str, object]:
    keys: dict[str, object] = {
        "block_count": len(model.slides),
        "context_length": CONTEXT,
        "embedding_length": WIDTH,
        "feed_forward_length": DENSE_WIDTH,
        "attention.head_count": model.heads,
        "attention.head_count_kv": model.full.kv_heads,
        "attention.key_length": model.full.size,
        "attention.value_length": model.full.size,
        "attention.layer_norm_rms_epsilon": model.epsilon,
        "attention.sliding_window": WINDOW,
        "rope.freq_base": FULL_BASE,
        "rope.freq_base_swa": SLIDING_BASE,
    }
    if model.architecture == "gemma3":
        keys |= {"rope.scaling.type": "linear", "rope.scaling.factor": STRETCH}
    else:
        keys |= {
            "attention.head_count_kv": [(model.sliding if slides else model.full).kv_heads for slides in model.slides],
            "attention.key_length_swa": model.sliding.size,
            "attention.value_length_swa": model.sliding.size,
            "attention.shared_kv_layers": 0,
            "attention.sliding_window_pattern": list(model.slides),
            "embedding_length_per_layer_input": 0,
            "final_logit_softcapping": model.logit_cap,
            "rope.dimension_count": model.full.size,
            "rope.dimension_count_swa": model.sliding.size,
        }
    if model.experts:
        keys |= {
            "expert_count": model.experts,
            "expert_used_count": EXPERTS_USED,
            "expert_feed_forward_length": EXPERT_WIDTH,
        }
    return {
        "general.architecture": model.architecture,
        "general.name": f"tiny {model.name}",
        **{f"{model.architecture}.{key}": value for key, value in keys.items()},
        **VOCABULARY.gguf_keys("gpt-2"),
    }


def write_gemmas(out: Path) -> None:
    for model in GEMMAS:
        in_gguf, in_checkpoint = _weights(model)
        folder = out / model.name
        folder.mkdir(exist_ok=True)
        write_safetensors(folder / "model.safetensors", list(in_checkpoint.items()))
        write_json_files(folder, {"config.json": _config(model), **VOCABULARY.json_files()})
        if model.published:
            tensors = [(TensorHeader(name, values.shape[::-1], F32), values) for name, values in in_gguf.items()]
            write_single(out / f"{model.name}.gguf", _gguf_keys(model), tensors)
