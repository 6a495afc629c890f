"""Weights for which greedy drafts are often, but not always, right."""

import numpy as np

from modelgen.tiny import VOCABULARY, Model, Weights, float_weights, generator

BRANCH_GAIN = 0.2


def predictable_weights(model: Model) -> Weights:
    """The head gives each token two likely successors, and the draft layer passes the embedding on.

    Every branch adds only a little to the residual. That is enough to swap the successors now and then, in ways that
    differ between the trunk and the draft layer.
    """
    weights = float_weights(model)
    for name, values in weights.items():
        if "attn_output" in name or "ffn_down" in name or "eh_proj" in name:
            values *= BRANCH_GAIN
        elif name.endswith(("output_norm.weight", "enorm.weight", "shared_head_norm.weight")):
            values[:] = 1
    weights[f"blk.{model.layers}.nextn.eh_proj.weight"][:, : model.width] = np.eye(model.width)

    rng = generator(model)
    ordinary = weights["token_embd.weight"][: VOCABULARY.bos]
    head = weights["output.weight"]
    head[:] = 0
    head[: VOCABULARY.bos] = (16 * rng.permutation(ordinary) + 14 * rng.permutation(ordinary)) / model.width
    return weights
