"""The geometry of GLM-5.2."""

import itertools
import string
from collections.abc import Iterator

from modelgen.vocabulary import SPACE, SPECIAL, Vocabulary

WIDTH, VOCAB, CONTEXT, LAYERS, DENSE_LAYERS = 6144, 154880, 1048576, 78, 3
HEADS, QUERY_RANK, LATENT, NOPE, ROPE, VALUE = 64, 2048, 512, 192, 64, 256
DENSE_WIDTH, EXPERTS, EXPERTS_USED, EXPERT_WIDTH = 12288, 256, 8, 2048
INDEX_HEADS, INDEX_SIZE, INDEX_TOP = 32, 128, 2048
NORM_EPSILON, ROPE_BASE, EXPERT_SCALE = 1e-5, 8e6, 2.5
# Ordinary text takes no token beyond these, apart from the special ones.
COMMON_TOKENS = 256 + 26 + 26**2


def has_indexer(layer: int) -> bool:
    return layer < 3 or layer % 4 == 2


def _words(start: str, letters: str, longest: int) -> Iterator[str]:
    for length in range(1, longest + 1):
        yield from (start + "".join(word) for word in itertools.product(letters, repeat=length))


def vocabulary() -> Vocabulary:
    """Words of one and two letters, then runs of control bytes as filler."""
    controls = "".join(chr(256 + byte) for byte in range(32) if byte not in b"\t\n\r")
    filler = (word for word in _words("", controls, 4) if len(word) > 1)
    words = itertools.chain(_words(SPACE, string.ascii_lowercase, 2), filler)
    return Vocabulary(list(itertools.islice(words, VOCAB - 256 - len(SPECIAL))))
