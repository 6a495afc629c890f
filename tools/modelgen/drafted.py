"""Tiny models of recorded layouts, with a draft layer that has the shapes of one of the trunk's layers.

tools/oracles/stateful_drafts.py has llama.cpp and its converter confirm the names.
"""

import copy
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from modelgen.recorded import LAYOUTS, draw_tensors, write_file, write_folder

Layout = dict[str, list[Any]]
PER_LAYER = ("recurrent_layers", "compress_ratios", "head_count_kv", "swiglu_clamp_exp", "swiglu_clamp_shexp")


@dataclass(frozen=True)
class Drafted:
    name: str
    like: int  # the layer that it resembles
    without: tuple[str, ...] = ()  # parts of the names of that layer's tensors
    streams: int = 1  # that have a norm of their own
    has_folder: bool = True


DRAFTED = (
    Drafted("qwen3next", 3),
    Drafted("qwen4exp", 3, streams=4),
    Drafted("glm5next", 1, without=("hc_",)),
    Drafted("deepseek4", 2, without=("compressor",), has_folder=False),
)


def norm(length: int) -> list[Any]:
    return [[length], 0.5, 1.5]


def matrix(rows: int, columns: int) -> list[Any]:
    return [[rows, columns], -0.2, 0.2]


def renamed(tensors: Layout, old: str, new: str, without: tuple[str, ...] = ()) -> Layout:
    return {
        new + name.removeprefix(old): entry
        for name, entry in tensors.items()
        if name.startswith(old) and not any(part in name for part in without)
    }


def gguf_layout(model: Drafted, recorded: dict[str, Any]) -> tuple[dict[str, Any], Layout]:
    """The keys of the whole model, and the tensors of its draft layer."""
    keys, trunk = copy.deepcopy(recorded["gguf_keys"]), recorded["gguf_tensors"]
    family = keys["general.architecture"]
    layers, width = keys[f"{family}.block_count"][1], keys[f"{family}.embedding_length"][1]
    keys |= {f"{family}.block_count": ["uint32", layers + 1], f"{family}.nextn_predict_layers": ["uint32", 1]}
    for key, value in keys.items():
        if key.endswith(PER_LAYER) and isinstance(value[1], list):
            value[1].append(0 if key == "deepseek4.attention.compress_ratios" else value[1][model.like])
    own = {"eh_proj": matrix(width, 2 * width), "enorm": norm(width), "hnorm": norm(model.streams * width)}
    if model.streams == 1:
        own["shared_head_norm"] = norm(width)
    tensors = renamed(trunk, f"blk.{model.like}.", f"blk.{layers}.", model.without)
    tensors |= {f"blk.{layers}.nextn.{name}.weight": entry for name, entry in own.items()}
    if model.streams > 1:
        tensors |= renamed(trunk, "output_hc_", f"blk.{layers}.nextn.hc_head_")
    return keys, tensors


def folder_layout(model: Drafted, recorded: dict[str, Any]) -> tuple[dict[str, Any], Layout]:
    config, trunk = copy.deepcopy(recorded["config"]), recorded["tensors"]
    text = config.get("text_config", config)
    width, root = text["hidden_size"], "model.language_model." if "text_config" in config else "model."
    like = f"{root}layers.{model.like}."
    if not model.name.startswith("qwen"):
        text["num_nextn_predict_layers"] = 1
        stem = f"{root}layers.{text['num_hidden_layers']}."
        own = {"eh_proj": matrix(width, 2 * width)} | dict.fromkeys(("enorm", "hnorm", "shared_head.norm"), norm(width))
        tensors = renamed(trunk, like, stem, model.without)
    else:
        text["mtp_num_hidden_layers"] = 1
        stem = "mtp."
        own = {"pre_fc_norm_embedding": norm(width), "pre_fc_norm_hidden": norm(model.streams * width)}
        if model.streams == 1:
            own |= {"fc": matrix(width, 2 * width), "norm": norm(width)}
        else:
            own |= dict.fromkeys(("fc_embedding", "fc_hidden"), matrix(width, width))
        tensors = renamed(trunk, like, "mtp.layers.0.")
        tensors |= renamed(trunk, f"{root}hyper_connection_mixer.", "mtp.hyper_connection_mixer.")
    return config, trunk | tensors | {f"{stem}{name}.weight": entry for name, entry in own.items()}


def write_drafted(out: Path, model: Drafted) -> None:
    """The GGUF is also written in two, as `beside/NAME.gguf` and `beside/mtp-NAME.gguf`."""
    recorded = json.loads((LAYOUTS / f"{model.name}.json").read_text())
    if model.has_folder:
        config, layout = folder_layout(model, recorded)
        write_folder(out / f"{model.name}_mtp", config, draw_tensors(model.name, layout))
    keys, layout = gguf_layout(model, recorded)
    trunk, draft = draw_tensors(model.name, recorded["gguf_tensors"]), draw_tensors("mtp", layout)
    write_file(out / f"{model.name}_mtp.gguf", keys, trunk | draft)
    (out / "beside").mkdir(exist_ok=True)
    write_file(out / "beside" / f"{model.name}.gguf", recorded["gguf_keys"], trunk)
    shared = {name: values for name, values in trunk.items() if name.startswith(("output", "token_embd"))}
    write_file(out / "beside" / f"mtp-{model.name}-F32.gguf", keys, shared | draft)
