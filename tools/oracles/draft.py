#!/usr/bin/env python3
"""Remake tests/data/logits/*.draft.txt: the logits of the tiny models' draft layers.

transformers gives the trunk's states, but drops the draft layer, so that is computed here: in float64, with every
head's keys and values written out. The rows up to the first of POSITIONS get the trunk's states; each later one gets
the draft layer's own, as when drafting several tokens. The files are laid out as those of logits.py. Needs torch,
transformers and gguf.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from logits import load_in_transformers

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent))

from modelgen.tiny import NORM_EPSILON, VOCABULARY, Latent, Model, Weights  # noqa: E402
from modelgen.tiny_checkpoint import write_checkpoint  # noqa: E402
from tiny_models import MODELS, weights_of  # noqa: E402

POSITIONS = (70, 71, 72)
TOKENS: list[int] = np.random.default_rng(2).integers(0, len(VOCABULARY.tokens), POSITIONS[-1] + 1).tolist()

Heads = tuple[np.ndarray, np.ndarray, np.ndarray]  # queries, keys and values, each as [row, head, value]


def sigmoid(x: np.ndarray) -> np.ndarray:
    return np.asarray(1 / (1 + np.exp(-x)))


class DraftLayer:
    def __init__(self, model: Model, weights: Weights) -> None:
        self.model = model
        prefix = f"blk.{model.layers}."
        self.weights = {name.removeprefix(prefix): values.astype(np.float64) for name, values in weights.items()}

    def linear(self, name: str, x: np.ndarray) -> np.ndarray:
        return np.asarray(x @ self.weights[f"{name}.weight"].T + self.weights.get(f"{name}.bias", 0))

    def norm(self, name: str, x: np.ndarray) -> np.ndarray:
        return np.asarray(x / np.sqrt((x * x).mean(-1, keepdims=True) + NORM_EPSILON) * self.weights[f"{name}.weight"])

    def rotated(self, x: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Turns the elements `first` and `second` of every head together."""
        frequencies = self.model.rope_base ** (-np.arange(len(first)) / len(first))
        turned = (x[..., first] + 1j * x[..., second]) * np.exp(1j * np.arange(len(x))[:, None, None] * frequencies)
        result = x.copy()
        result[..., first], result[..., second] = turned.real, turned.imag
        return result

    def latent_heads(self, x: np.ndarray, latent: Latent) -> Heads:
        shape = (len(x), self.model.heads, -1)
        queries = self.linear("attn_q_b", self.norm("attn_q_a_norm", self.linear("attn_q_a", x))).reshape(shape)
        compressed, shared_key = np.split(self.linear("attn_kv_a_mqa", x), [latent.size], -1)
        expanded = self.linear("attn_kv_b", self.norm("attn_kv_a_norm", compressed)).reshape(shape)
        keys = np.concatenate([expanded[..., : latent.plain], shared_key[:, None].repeat(self.model.heads, 1)], -1)
        even = latent.plain + np.arange(0, latent.rotated, 2)
        return self.rotated(queries, even, even + 1), self.rotated(keys, even, even + 1), expanded[..., latent.plain :]

    def grouped_heads(self, x: np.ndarray) -> Heads:
        size, group = self.model.head_size, self.model.heads // self.model.kv_heads
        queries, keys, values = (self.linear(f"attn_{part}", x).reshape(len(x), -1, size) for part in "qkv")
        quarter = np.arange(size // 4)
        queries = self.rotated(self.norm("attn_q_norm", queries), quarter, quarter + size // 4)
        keys = self.rotated(self.norm("attn_k_norm", keys), quarter, quarter + size // 4)
        return queries, keys.repeat(group, 1), values.repeat(group, 1)

    def attention_of_last(self, x: np.ndarray) -> np.ndarray:
        latent = self.model.latent
        queries, keys, values = self.latent_heads(x, latent) if latent else self.grouped_heads(x)
        shares = np.exp(np.einsum("hd,rhd->rh", queries[-1], keys) / np.sqrt(keys.shape[-1]))
        return self.linear("attn_output", np.einsum("rh,rhd->hd", shares / shares.sum(0), values).ravel())

    def experts(self, y: np.ndarray) -> np.ndarray:
        def swiglu(suffix: str, *index: int) -> np.ndarray:
            gate, up, down = (self.weights[f"ffn_{part}_{suffix}.weight"][index] for part in ("gate", "up", "down"))
            return np.asarray(down @ (gate @ y * sigmoid(gate @ y) * (up @ y)))

        router = self.model.router
        assert router and router.sigmoid and router.groups == 1
        scores = sigmoid(self.linear("ffn_gate_inp", y))
        chosen = np.argsort(-(scores + self.weights["exp_probs_b.bias"]))[: self.model.experts_used]
        routed = sum(scores[expert] * swiglu("exps", expert) for expert in chosen)
        return np.asarray(router.scale * routed / scores[chosen].sum() + swiglu("shexp"))

    def state_of_last(self, tokens: list[int], previous_states: np.ndarray) -> np.ndarray:
        embedded = self.norm("nextn.enorm", self.weights["token_embd.weight"][tokens])
        joined = self.linear("nextn.eh_proj", np.hstack([embedded, self.norm("nextn.hnorm", previous_states)]))
        residual = joined[-1] + self.attention_of_last(self.norm("attn_norm", joined))
        return self.norm("nextn.shared_head_norm", residual + self.experts(self.norm("ffn_norm", residual)))


def trunk_states(model: Model, weights: Weights, tokens: list[int]) -> np.ndarray:
    with tempfile.TemporaryDirectory() as folder, torch.inference_mode():
        write_checkpoint(Path(folder), model, weights)
        return np.asarray(load_in_transformers(Path(folder)).model(torch.tensor([tokens])).last_hidden_state[0])


def results(model: Model) -> str:
    weights = weights_of(model)
    layer = DraftLayer(model, weights)
    states = np.vstack([np.zeros(model.width), trunk_states(model, weights, TOKENS[: POSITIONS[0]])])
    lines = [" ".join(map(str, TOKENS))]
    for position in POSITIONS:
        states = np.vstack([states, layer.state_of_last(TOKENS[: position + 1], states)])
        lines.append(" ".join([str(position), *(f"{x:.6g}" for x in layer.linear("output", states[-1]))]))
    return "\n".join(lines) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", type=Path, default=HERE.parents[1] / "tests/data/logits")
    out = parser.parse_args().out
    torch.set_num_threads(1)
    for model in MODELS:
        if model.draft:
            (out / f"{model.name}.draft.txt").write_text(results(model))


if __name__ == "__main__":
    main()
