#!/usr/bin/env python3
"""Remake tests/data/logits/glmdsa_colibri.transformers.txt. Needs torch and transformers.

transformers is given the values that the Colibri container holds, and rounds each product's input as Plimsoll does.
"""

import argparse
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import DynamicCache

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent))

from logits import load_in_transformers  # noqa: E402
from rounding import Rounder  # noqa: E402
from tiny_models import write_models  # noqa: E402

POSITIONS = tuple(range(3, 48, 4))  # the indexer keeps 24 rows


def round_products(model: Any, rounder: Rounder) -> None:
    """Routers are stored as floats, and Plimsoll applies the keys' expansion to float queries."""
    names = ("mlp.gate.weight", "kv_b_proj.weight")
    exempt = {weight.data_ptr() for name, weight in model.named_parameters() if name.endswith(names)}
    exact = torch.nn.functional.linear

    def linear(inputs: Any, weight: Any, bias: Any = None) -> Any:
        return exact(inputs if weight.data_ptr() in exempt else torch.from_numpy(rounder(inputs.numpy())), weight, bias)

    torch.nn.functional.linear = linear


def expand_values_last(attention: Any, rounder: Rounder) -> None:
    """Plimsoll averages the latent rows, and rounds each head's average before it expands that."""
    expand, heads = attention.expand_kv, attention.num_heads
    weights = attention.kv_b_proj.weight.view(heads, -1, attention.kv_lora_rank)[:, attention.qk_nope_head_dim :]

    def values_of(_: Any, inputs: tuple[Any]) -> Any:
        averages = torch.from_numpy(rounder(inputs[0].numpy().reshape(heads, -1)))
        return torch.einsum("hl,hvl->hv", averages, weights).reshape(1, 1, -1)

    attention.expand_kv = lambda latents, rotated: (expand(latents, rotated)[0], latents.expand(-1, heads, -1, -1))
    attention.o_proj.register_forward_pre_hook(values_of)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", type=Path, default=HERE.parents[1] / "tests/data/logits")
    path = parser.parse_args().out / "glmdsa_colibri.transformers.txt"
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch, torch.no_grad():
        write_models(Path(scratch))
        model: Any = load_in_transformers(Path(scratch) / "glmdsa")
        model.set_experts_implementation("eager")
        rounder = Rounder(tries=64)
        round_products(model, rounder)
        for layer in model.model.layers:
            expand_values_last(layer.self_attn, rounder)

        def feed(token: int, cache: Any) -> np.ndarray:
            return np.asarray(model(torch.tensor([[token]]), past_key_values=cache, use_cache=True).logits[0, 0])

        rounder.write_logits(path, feed, DynamicCache(config=model.config), POSITIONS)


if __name__ == "__main__":
    main()
