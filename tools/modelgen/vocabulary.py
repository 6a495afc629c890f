"""A byte-level BPE tokenizer with ChatML's special tokens and template, for either container."""

import itertools
import string
from collections.abc import Sequence

SPECIAL = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
SPACE = "\u0120"


def _byte_tokens() -> list[str]:
    shown = [*range(33, 127), *range(161, 173), *range(174, 256)]
    hidden = [b for b in range(256) if b not in shown]
    return [chr(b) if b in shown else chr(256 + hidden.index(b)) for b in range(256)]


class Vocabulary:
    """The 256 bytes, then words that each add one letter to an earlier token, then the special tokens."""

    def __init__(self, words: Sequence[str]) -> None:
        self.tokens = [*_byte_tokens(), *words, *SPECIAL]
        self.merges = [f"{word[:-1]} {word[-1]}" for word in words]
        self.bos = len(self.tokens) - 3
        self.eos = len(self.tokens) - 1

    def gguf_keys(self, pre_tokenizer: str) -> dict[str, object]:
        return {
            "tokenizer.ggml.model": "gpt2",
            "tokenizer.ggml.pre": pre_tokenizer,
            "tokenizer.ggml.tokens": self.tokens,
            "tokenizer.ggml.token_type": [1] * (len(self.tokens) - len(SPECIAL)) + [3] * len(SPECIAL),
            "tokenizer.ggml.merges": self.merges,
            "tokenizer.ggml.bos_token_id": self.bos,
            "tokenizer.ggml.eos_token_id": self.eos,
            "tokenizer.ggml.add_bos_token": False,
            "tokenizer.chat_template": TEMPLATE,
        }

    def json_files(self) -> dict[str, object]:
        """By file name. The pre-tokenizer is the one that GGUF calls gpt-2."""
        byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True}
        flags = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": False, "special": True}
        ordinary = self.tokens[: -len(SPECIAL)]
        return {
            "tokenizer.json": {
                "version": "1.0",
                "added_tokens": [{"id": self.bos + i, "content": text, **flags} for i, text in enumerate(SPECIAL)],
                "normalizer": None,
                "pre_tokenizer": byte_level,
                "post_processor": None,
                "decoder": byte_level,
                "model": {"type": "BPE", "vocab": {t: i for i, t in enumerate(ordinary)}, "merges": self.merges},
            },
            "tokenizer_config.json": {
                "tokenizer_class": "PreTrainedTokenizerFast",
                "bos_token": self.tokens[self.bos],
                "eos_token": self.tokens[self.eos],
                "add_bos_token": False,
                "chat_template": TEMPLATE,
            },
            "generation_config.json": {"bos_token_id": self.bos, "eos_token_id": self.eos, "do_sample": False},
        }


def filler_vocabulary(size: int) -> Vocabulary:
    filler_words = (
        SPACE + "".join(letters)
        for length in range(1, 5)
        for letters in itertools.product(string.ascii_lowercase, repeat=length)
    )
    return Vocabulary(list(itertools.islice(filler_words, size - 256 - len(SPECIAL))))
