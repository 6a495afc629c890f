"""The tensors and settings of large published models, at true width, in GGUF."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from modelgen.gguf_file import F16, F32, I32, Q8_0, Kind
from modelgen.low_bits import IQ4_NL
from modelgen.pooled import RandomTensor

STREAMS = 4
QWEN_HYBRID: dict[str, object] = {
    "rope.freq_base": 1e7,
    "rope.dimension_count": 64,
    "rope.dimension_sections": [11, 11, 10, 0],
    "ssm.conv_kernel": 4,
    "ssm.state_size": 128,
    "ssm.group_count": 16,
    "ssm.time_step_rank": 48,
    "ssm.inner_size": 6144,
}


@dataclass(frozen=True)
class Size:
    layers: int
    widening: Kind  # the type of the experts' gate and up matrices
    narrowing: Kind
    table_rows: int  # for each head of an n-gram table
    whole: bool  # if not, one layer stands for each leading few


@dataclass(frozen=True)
class Large:
    architecture: str
    vocabulary: int
    settings: dict[str, object]
    tensors: list[RandomTensor]


def matrix(name: str, *shape: int, kind: Kind = Q8_0) -> RandomTensor:
    return RandomTensor(f"{name}.weight", shape, kind, shape[0] ** -0.5)


def ones(name: str, *shape: int) -> RandomTensor:
    return RandomTensor(name, shape, F32, None)


def ends(width: int, vocabulary: int) -> Iterator[RandomTensor]:
    yield RandomTensor("token_embd.weight", (width, vocabulary), Q8_0, 1.0)
    yield matrix("output", width, vocabulary)


def feed_forward(stem: str, suffix: str, width: int, inner: int) -> Iterator[RandomTensor]:
    yield from (matrix(f"{stem}ffn_{part}{suffix}", width, inner) for part in ("gate", "up"))
    yield matrix(f"{stem}ffn_down{suffix}", inner, width)


def experts(stem: str, width: int, inner: int, count: int, size: Size) -> Iterator[RandomTensor]:
    yield matrix(f"{stem}ffn_gate_inp", width, count, kind=F32)
    yield from (matrix(f"{stem}ffn_{part}_exps", width, inner, count, kind=size.widening) for part in ("gate", "up"))
    yield matrix(f"{stem}ffn_down_exps", inner, width, count, kind=size.narrowing)
    yield from feed_forward(stem, "_shexp", width, inner)


def _qwen_attention(stem: str, width: int) -> Iterator[RandomTensor]:
    for name, rows in [
        ("attn_q", 12288),
        ("attn_k", 512),
        ("attn_v", 512),
        ("indexer.q_proj", 512),
        ("indexer.k_proj", 128),
    ]:
        yield matrix(stem + name, width, rows)
    yield matrix(f"{stem}attn_output", 6144, width)
    for part in "qk":
        yield from (ones(f"{stem}attn_{part}_norm.weight", 256), ones(f"{stem}indexer.{part}_norm.weight", 128))


def _qwen_delta_net(stem: str, width: int) -> Iterator[RandomTensor]:
    yield from (matrix(f"{stem}attn_qkv_gate", width, 16384), matrix(f"{stem}ssm_beta_alpha", width, 96))
    yield from (matrix(f"{stem}ssm_conv1d", 4, 10240, kind=F32), matrix(f"{stem}ssm_out", 6144, width))
    yield from (ones(f"{stem}ssm_dt.bias", 48), ones(f"{stem}ssm_a", 48), ones(f"{stem}ssm_norm.weight", 128))


def _qwen35(size: Size, width: int, heads: int, kv_heads: int, value_heads: int) -> Large:
    """In the types of Q4_K_M, without its feed-forward blocks."""
    vocabulary, usual, values = 248320, size.widening, 128 * value_heads
    tensors = [RandomTensor("token_embd.weight", (width, vocabulary), usual, 1.0), ones("output_norm.weight", width)]
    tensors += [matrix("output", width, vocabulary, kind=size.narrowing)]
    for layer in range(size.layers):
        stem = f"blk.{layer}."
        tensors += [ones(f"{stem}{name}_norm.weight", width) for name in ("attn", "post_attention")]
        if layer % 4 == 3:
            rows = {"attn_q": 512 * heads, "attn_k": 256 * kv_heads, "attn_v": 256 * kv_heads}
            tensors += [ones(f"{stem}attn_{part}_norm.weight", 256) for part in "qk"]
        else:
            rows = {"attn_qkv": 4096 + values, "attn_gate": values, "ssm_beta": value_heads, "ssm_alpha": value_heads}
            tensors += [matrix(f"{stem}ssm_conv1d", 4, 4096 + values, kind=F32), ones(f"{stem}ssm_norm.weight", 128)]
            tensors += [ones(f"{stem}ssm_dt.bias", value_heads), ones(f"{stem}ssm_a", value_heads)]
        tensors += [matrix(stem + name, width, count, kind=usual) for name, count in rows.items()]
        tensors += [matrix(stem + ("attn_output" if layer % 4 == 3 else "ssm_out"), values, width, kind=usual)]
    settings: dict[str, object] = {
        "block_count": size.layers,
        "context_length": 262144,
        "embedding_length": width,
        "attention.head_count": heads,
        "attention.head_count_kv": kv_heads,
        "attention.key_length": 256,
        "attention.value_length": 256,
        "attention.layer_norm_rms_epsilon": 1e-6,
        "full_attention_interval": 4,
        **QWEN_HYBRID,
        "ssm.time_step_rank": value_heads,
        "ssm.inner_size": values,
    }
    return Large("qwen35", vocabulary, settings, tensors)


def _every_other_down(size: Size, layer: int) -> Kind:
    return size.narrowing if layer % 2 else size.widening


def qwen_27b(size: Size) -> Large:
    width, inner = 5120, 17408
    model = _qwen35(size, width, 24, 4, 48)
    for layer in range(size.layers):
        stem = f"blk.{layer}.ffn_"
        model.tensors.extend(matrix(stem + part, width, inner, kind=size.widening) for part in ("gate", "up"))
        model.tensors.append(matrix(f"{stem}down", inner, width, kind=_every_other_down(size, layer)))
    return replace(model, settings=model.settings | {"feed_forward_length": inner})


def qwen_35b(size: Size) -> Large:
    width, inner = 2048, 512
    model = _qwen35(size, width, 16, 2, 32)
    for layer in range(size.layers):
        stem = f"blk.{layer}."
        model.tensors.extend(experts(stem, width, inner, 256, replace(size, narrowing=_every_other_down(size, layer))))
        model.tensors.append(matrix(f"{stem}ffn_gate_inp_shexp", width, kind=F32))
    routing = {"expert_count": 256, "expert_used_count": 8}
    widths = dict.fromkeys(("expert_feed_forward_length", "expert_shared_feed_forward_length"), inner)
    return replace(model, architecture="qwen35moe", settings=model.settings | routing | widths)


def gpt_oss_20b(size: Size) -> Large:
    width, vocabulary, count = 2880, 201088, 32
    tensors = [*ends(width, vocabulary), ones("output_norm.weight", width)]
    shapes = {"attn_q": (width, 4096), "attn_k": (width, 512), "attn_v": (width, 512), "attn_output": (4096, width)}
    for layer in range(size.layers):
        stem = f"blk.{layer}."
        biased = [matrix(stem + name, *shape) for name, shape in shapes.items()]
        biased += [matrix(f"{stem}ffn_gate_inp", width, count, kind=F32)]
        biased += [
            matrix(f"{stem}ffn_{part}_exps", width, width, count, kind=size.widening) for part in ("gate", "up", "down")
        ]
        tensors += biased + [
            RandomTensor(each.name.replace(".weight", ".bias"), each.shape[1:], F32, 0.02) for each in biased
        ]
        tensors += [ones(f"{stem}{name}_norm.weight", width) for name in ("attn", "post_attention")]
        tensors += [ones(f"{stem}attn_sinks.weight", 64)]
    settings: dict[str, object] = {
        "block_count": size.layers,
        "context_length": 4096,
        "embedding_length": width,
        "feed_forward_length": width,
        "expert_feed_forward_length": width,
        "expert_count": count,
        "expert_used_count": 4,
        "attention.head_count": 64,
        "attention.head_count_kv": 8,
        "attention.key_length": 64,
        "attention.value_length": 64,
        "attention.sliding_window": 128,
        "attention.layer_norm_rms_epsilon": 1e-5,
        "rope.freq_base": 150000.0,
    }
    return Large("gpt-oss", vocabulary, settings, tensors)


def flash_next(size: Size) -> Large:
    width, streams, vocabulary = 2560, STREAMS * 2560, 248320
    tensors = [*ends(width, vocabulary), ones("output_hc_norm.weight", streams)]
    tensors += [matrix("output_hc_down", streams, 320), matrix("output_hc_up", 320, streams)]
    tensors += [RandomTensor("per_layer_token_embd.weight", (160, 16 * size.table_rows), IQ4_NL, 1.0)]
    tensors += [matrix("blk.1.ple_key", width, streams), matrix("blk.1.ple_value", width, width)]
    tensors += [ones(f"blk.1.ple_norm_{part}.weight", streams) for part in ("key", "query", "conv")]
    tensors += [matrix("blk.1.ple_conv1d", 4, streams, kind=F32)]
    for layer in range(size.layers):
        stem = f"blk.{layer}."
        for mixer in (f"{stem}hc_attn_", f"{stem}hc_ffn_"):
            tensors += [ones(f"{mixer}norm.weight", streams), matrix(f"{mixer}up", 320, streams)]
            tensors += [matrix(f"{mixer}down_inject", streams, 320 + STREAMS)]
        tensors += (_qwen_attention if layer % 4 == 3 else _qwen_delta_net)(stem, width)
        tensors += [*experts(stem, width, 640, 512, size), matrix(f"{stem}ffn_gate_inp_shexp", width, kind=F32)]
    settings = _common(size, width, 24, 256, 512, 10, 640) | {
        "context_length": 262144,
        "attention.head_count_kv": 2,
        "attention.compress_ratios": [4 if layer % 4 == 3 else 0 for layer in range(size.layers)],
        **_indexer(4, 2048),
        **QWEN_HYBRID,
        "expert_shared_feed_forward_length": 640,
        "hyper_connection.low_rank": 320,
        "embedding_length_per_layer_input": 160,
        "ple.layers": [1],
        "ple.ngram_size": 3,
        "ple.heads_per_ngram": 8,
        "ple.conv_kernel": 4,
        "ple.eos_token_id": 248044,
        "ple.layer_multipliers": np.array([3**28, 5**19, 7**15], np.uint64),
        "ple.head_offsets": np.arange(16, dtype=np.uint64) * np.uint64(size.table_rows),
        "ple.head_vocab_sizes": np.uint64(size.table_rows) - np.arange(1, 33, 2, dtype=np.uint64),
    }
    return Large("qwen4exp", vocabulary, settings, tensors)


def _common(size: Size, width: int, heads: int, head_size: int, count: int, used: int, inner: int) -> dict[str, object]:
    return {
        "block_count": size.layers,
        "context_length": 1 << 20,
        "embedding_length": width,
        "attention.head_count": heads,
        "attention.key_length": head_size,
        "attention.value_length": head_size,
        "attention.layer_norm_rms_epsilon": 1e-6,
        "expert_count": count,
        "expert_used_count": used,
        "expert_feed_forward_length": inner,
        "hyper_connection.count": STREAMS,
    }


def _indexer(heads: int, top_k: int) -> dict[str, object]:
    return {
        "attention.indexer.head_count": heads,
        "attention.indexer.key_length": 128,
        "attention.indexer.top_k": top_k,
    }


def _mixers(stem: str, width: int) -> Iterator[RandomTensor]:
    for part in ("attn", "ffn"):
        yield matrix(f"{stem}hc_{part}_fn", STREAMS * width, 24, kind=F32)
        yield from (ones(f"{stem}hc_{part}_base.weight", 24), ones(f"{stem}hc_{part}_scale.weight", 3))
        yield ones(f"{stem}{part}_norm.weight", width)


_MIXED_STREAMS: dict[str, object] = {
    "hyper_connection.sinkhorn_iterations": 20,
    "hyper_connection.epsilon": 1e-6,
    "expert_shared_count": 1,
    "expert_weights_norm": True,
    "expert_weights_scale": 1.5,
    "swiglu_clamp_exp": 10.0,
}


def _glm_kda(stem: str, width: int) -> Iterator[RandomTensor]:
    for part in "qkv":
        yield from (matrix(f"{stem}attn_{part}", width, 8192), matrix(f"{stem}ssm_conv1d_{part}", 4, 1, 8192, kind=F32))
    for part in "fg":
        yield from (matrix(f"{stem}ssm_{part}_a", width, 128), matrix(f"{stem}ssm_{part}_b", 128, 8192))
    yield from (matrix(f"{stem}ssm_beta", width, 64), matrix(f"{stem}attn_output", 8192, width))
    yield from (ones(f"{stem}ssm_dt.bias", 8192), ones(f"{stem}ssm_a", 64), ones(f"{stem}ssm_norm.weight", 128))


def _glm_attention(stem: str, width: int) -> Iterator[RandomTensor]:
    yield from (matrix(f"{stem}attn_q_a", width, 1536), matrix(f"{stem}attn_q_b", 1536, 16384))
    yield from (matrix(f"{stem}attn_kv_a_mqa", width, 512), matrix(f"{stem}attn_output", 16384, width))
    yield from (matrix(f"{stem}attn_k_b", 256, 512, 64), matrix(f"{stem}attn_v_b", 512, 256, 64))
    yield from (ones(f"{stem}attn_q_a_norm.weight", 1536), ones(f"{stem}attn_kv_a_norm.weight", 512))
    yield from (matrix(f"{stem}indexer.attn_q_b", 1536, 4096), matrix(f"{stem}indexer.attn_k", width, 128))
    yield from (ones(f"{stem}indexer.k_norm.weight", 128), ones(f"{stem}indexer.k_norm.bias", 128))
    yield from (
        matrix(f"{stem}indexer.proj", width, 32),
        matrix(f"{stem}indexer_compressor_gate", width, 128, kind=F32),
    )
    yield ones(f"{stem}indexer_compressor_ape.weight", 128, 4)


def glm_flash(size: Size) -> Large:
    width, vocabulary, dense = 4096, 154880, 3 if size.whole else 1
    tensors = [*ends(width, vocabulary), ones("output_norm.weight", width)]
    for layer in range(size.layers):
        stem = f"blk.{layer}."
        tensors += [*_mixers(stem, width), *(_glm_attention if layer % 4 == 3 else _glm_kda)(stem, width)]
        if layer < dense:
            tensors += feed_forward(stem, "", width, 12288)
        else:
            tensors += [*experts(stem, width, 2048, 288, size), ones(f"{stem}exp_probs_b.bias", 288)]
    settings = _common(size, width, 64, 512, 288, 8, 2048) | _MIXED_STREAMS | _indexer(32, 2048)
    settings |= {
        "feed_forward_length": 12288,
        "leading_dense_block_count": dense,
        "attention.head_count_kv": [int(layer % 4 == 3) for layer in range(size.layers)],
        "attention.key_length_mla": 256,
        "attention.value_length_mla": 256,
        "attention.q_lora_rank": 1536,
        "attention.kv_lora_rank": 512,
        "attention.layer_norm_epsilon": 1e-6,
        "attention.indexer.kpool": 4,
        "rope.dimension_count": 0,
        "ssm.conv_kernel": 4,
        "kda.head_dim": 128,
        "kda.gate_lower_bound": -5.0,
    }
    return Large("glm5-next", vocabulary, settings, tensors)


def _compressor(stem: str, width: int, size: int, run: int) -> Iterator[RandomTensor]:
    rows = size * (2 if run == 4 else 1)
    yield from (matrix(f"{stem}_compressor_{part}", width, rows, kind=F16) for part in ("kv", "gate"))
    yield from (ones(f"{stem}_compressor_ape.weight", rows, run), ones(f"{stem}_compressor_norm.weight", size))


def _v4_attention(stem: str, width: int, run: int) -> Iterator[RandomTensor]:
    yield from (matrix(f"{stem}attn_q_a", width, 1024), matrix(f"{stem}attn_q_b", 1024, 32768))
    yield from (matrix(f"{stem}attn_kv", width, 512), ones(f"{stem}attn_sinks.weight", 64))
    yield from (ones(f"{stem}attn_q_a_norm.weight", 1024), ones(f"{stem}attn_kv_a_norm.weight", 512))
    yield from (matrix(f"{stem}attn_output_a", 4096, 8192), matrix(f"{stem}attn_output_b", 8192, width))
    if run:
        yield from _compressor(f"{stem}attn", width, 512, run)
    if run == 4:
        yield from _compressor(f"{stem}indexer", width, 128, run)
        yield matrix(f"{stem}indexer.attn_q_b", 1024, 8192, kind=F16)
        yield matrix(f"{stem}indexer.proj", width, 64, kind=F16)


def v4_flash(size: Size) -> Large:
    width, vocabulary, hashed, windowed = 4096, 129280, *((3, 2) if size.whole else (1, 1))
    runs = [0 if layer < windowed else (4, 128)[(layer - windowed) % 2] for layer in range(size.layers)]
    tensors = [*ends(width, vocabulary), ones("output_norm.weight", width), ones("output_hc_scale.weight", 1)]
    tensors += [matrix("output_hc_fn", STREAMS * width, STREAMS, kind=F32), ones("output_hc_base.weight", STREAMS)]
    for layer, run in enumerate(runs):
        stem = f"blk.{layer}."
        tensors += [*_mixers(stem, width), *_v4_attention(stem, width, run), *experts(stem, width, 2048, 256, size)]
        by_token = RandomTensor(f"{stem}ffn_gate_tid2eid.weight", (6, vocabulary), I32, None)
        tensors.append(by_token if layer < hashed else ones(f"{stem}exp_probs_b.bias", 256))
    settings = _common(size, width, 64, 512, 256, 6, 2048) | _MIXED_STREAMS | _indexer(64, 512)
    settings |= {
        "expert_gating_func": 4,
        "hash_layer_count": hashed,
        "attention.head_count_kv": 1,
        "attention.q_lora_rank": 1024,
        "attention.sliding_window": 128,
        "attention.output_group_count": 8,
        "attention.output_lora_rank": 1024,
        "attention.compress_ratios": runs,
        "attention.compress_rope_freq_base": 160000.0,
        "rope.freq_base": 1e4,
        "rope.dimension_count": 64,
        "rope.scaling.type": "yarn",
        "rope.scaling.factor": 16.0,
        "rope.scaling.original_context_length": 65536,
    }
    return Large("deepseek4", vocabulary, settings, tensors)
