#!/usr/bin/env python3
"""Write a model with the tensor shapes of GLM-5.2 and seeded random weights.

Its text is noise and its routing is close to uniform, so it measures speed and memory and says nothing about quality.
Needs numpy.
"""

import argparse
from pathlib import Path

from modelgen.glm_colibri import write_colibri
from modelgen.glm_gguf import write_glm_gguf


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    containers = parser.add_subparsers(dest="container", required=True)
    gguf = containers.add_parser("gguf", help="a few layers, with experts in IQ2_XS and IQ3_XXS")
    gguf.add_argument("output", type=Path)
    gguf.add_argument("--layers", type=int, default=4, help="4 gives 11 GB; each after the first is 3.2 GB")
    gguf.add_argument("--mtp", action="store_true", help="add the draft layer, another 3.3 GB")
    colibri = containers.add_parser("colibri", help="the whole model as sparse files: 384 GB that take 0.2 GB of disk")
    colibri.add_argument("output", type=Path)
    args = parser.parse_args()
    if args.container == "gguf":
        write_glm_gguf(args.output, args.layers, args.mtp, args.seed)
    else:
        write_colibri(args.output, args.seed)


if __name__ == "__main__":
    main()
