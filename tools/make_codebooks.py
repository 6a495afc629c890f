#!/usr/bin/env python3
"""Remake src/kernels/codebooks.h from the gguf package, which defines the codebooks of the IQ weight types."""

import argparse
from pathlib import Path

import gguf.quants
import numpy as np

HEAD = """\
// The codebooks that are part of the IQ formats. Made by tools/make_codebooks.py from the gguf package of
// llama.cpp (MIT licence, copyright the ggml authors).
//
// An entry holds one index into the levels for each of its values, the first in the lowest bits.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace plimsoll {

template <size_t kEntries, size_t kEntryValues>
struct Codebook {
  static constexpr size_t kValues = kEntryValues;
  static constexpr size_t kBits = 16 / kValues;

  std::array<int8_t, 8> levels;
  std::array<uint16_t, kEntries> entries;

  constexpr uint32_t level_index(size_t entry, size_t i) const {
    return uint32_t{entries[entry]} >> (kBits * i) & ((1U << kBits) - 1);
  }
  constexpr int value(size_t entry, size_t i) const { return levels[level_index(entry, i)]; }
};

// clang-format off
"""
TAIL = "// clang-format on\n\n}  // namespace plimsoll\n"
CODEBOOKS = {"Iq1": "IQ1_S", "Iq2Xxs": "IQ2_XXS", "Iq2Xs": "IQ2_XS", "Iq2S": "IQ2_S", "Iq3Xxs": "IQ3_XXS"}
CODEBOOKS |= {"Iq3S": "IQ3_S"}
ENTRIES_PER_LINE = 16


def codebook(name: str, type_name: str) -> str:
    quant = getattr(gguf.quants, type_name)
    quant.init_grid()
    count, values = quant.grid_shape
    indexes = np.searchsorted(quant.grid_map, quant.grid.reshape(count, values))
    entries = (indexes << (16 // values * np.arange(values))).sum(axis=1)
    lines = ["  " + "".join(f"0x{x:04x}," for x in line) for line in entries.reshape(-1, ENTRIES_PER_LINE)]
    levels = ", ".join(map(str, quant.grid_map))
    start = f"inline constexpr Codebook<{count}, {values}> k{name}Codebook{{{{{levels}}}, {{"
    return "\n".join([start, *lines, "}};\n\n"])


def nibble_values(name: str, type_name: str) -> str:
    values = ", ".join(map(str, getattr(gguf.quants, type_name).kvalues))
    return f"inline constexpr std::array<int8_t, 16> k{name}Values{{\n  {values}}};\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path(__file__).resolve().parents[1] / "src/kernels/codebooks.h")
    parts = [codebook(name, type_name) for name, type_name in CODEBOOKS.items()]
    parts += [nibble_values("Iq4", "IQ4_NL"), "// Twice the values of the 4-bit floats.\n"]
    parts += [nibble_values("Fp4", "MXFP4")]
    parser.parse_args().out.write_text(HEAD + "".join(parts) + TAIL)


if __name__ == "__main__":
    main()
