"""Write tests/data/formats: a tensor of every type, stored by the `gguf` and `safetensors` packages.

For the newest types, put the gguf-py of a checkout of llama.cpp on PYTHONPATH.
"""

from pathlib import Path

import gguf
import numpy as np
import torch
from safetensors.torch import save_file

FOLDER = Path(__file__).parents[2] / "tests/data/formats"
TORCH_TYPES = {
    "BF16": torch.bfloat16,
    "F16": torch.float16,
    "F32": torch.float32,
    "F64": torch.float64,
    "F8_E4M3": torch.float8_e4m3fn,
    "F8_E5M2": torch.float8_e5m2,
    "BOOL": torch.bool,
    "U8": torch.uint8,
    "I8": torch.int8,
    "I16": torch.int16,
    "I32": torch.int32,
    "I64": torch.int64,
}


def write_gguf() -> None:
    """Each tensor is named after its type, and is two rows of one block, filled with the type's code."""
    writer = gguf.GGUFWriter(FOLDER / "every_type.gguf", "test")
    writer.add_uint8("u8", 200)
    writer.add_int8("i8", -100)
    writer.add_uint16("u16", 60000)
    writer.add_int16("i16", -30000)
    writer.add_uint32("u32", 4_000_000_000)
    writer.add_int32("i32", -2_000_000_000)
    writer.add_uint64("u64", 2**63)
    writer.add_int64("i64", -(2**62) - 1)
    writer.add_float32("f32", 0.5)
    writer.add_float64("f64", 0.1)
    writer.add_bool("bool", True)
    writer.add_array("nested", [[1, 2], [3]])
    writer.add_array("strings", ["", "é"])
    writer.add_array("flags", [True, False])
    for kind, (block_values, block_bytes) in gguf.GGML_QUANT_SIZES.items():
        if kind.name == "Q8_1":  # No file holds it, and the package's releases disagree on its size.
            continue
        writer.add_array(kind.name, [kind.value, block_values, block_bytes])
        writer.add_tensor(kind.name, np.full((2, block_bytes), kind.value, np.uint8), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write_safetensors() -> None:
    tensors = {name: torch.ones(2, 3).to(dtype) for name, dtype in TORCH_TYPES.items()}
    save_file(tensors, FOLDER / "every_type/model.safetensors", metadata={"format": "pt"})
    (FOLDER / "every_type/config.json").write_text("{}\n")


if __name__ == "__main__":
    (FOLDER / "every_type").mkdir(parents=True, exist_ok=True)
    write_gguf()
    write_safetensors()
