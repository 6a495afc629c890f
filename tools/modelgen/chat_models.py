"""Tiny models for tests of the server, with a template that has tools and reasoning."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from modelgen.tiny import VOCABULARY, Model, float_weights
from modelgen.tiny_gguf import float_tensors, gguf_keys, write_single
from modelgen.vocabulary import SPECIAL

MODEL = Model("chat", "llama", "llama")
TEMPLATE = """\
{%- if tools %}
{{- '<|im_start|>system\\nTools:\\n' }}
{%- for tool in tools %}{{ tool.function | tojson }}{{ '\\n' }}{% endfor %}
{{- '<|im_end|>\\n' }}
{%- endif %}
{%- for m in messages %}
{{- '<|im_start|>' + m.role + '\\n' }}
{%- if m.reasoning_content %}{{ '<think>' + m.reasoning_content + '</think>' }}{% endif %}
{{- m.content }}
{%- for call in m.tool_calls or [] %}
{{- '<tool_call>\\n{"name": "' + call.function.name + '", "arguments": ' }}
{{- call.function.arguments | tojson }}{{ '}\\n</tool_call>' }}
{%- endfor %}
{{- '<|im_end|>\\n' }}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"""


def write_random(path: Path, context: int = 4096) -> Path:
    keys = gguf_keys(MODEL) | {"tokenizer.chat_template": TEMPLATE, "llama.context_length": context}
    write_single(path, keys, float_tensors(MODEL, float_weights(MODEL)))
    return path


def write_scripted(
    path: Path,
    pieces: Sequence[str | bytes | list[str]],
    added: Sequence[str] = (),
    template: str = TEMPLATE,
    control: Sequence[str] = (),
) -> Path:
    """It answers anything with these tokens, which must differ, and then ends its turn. Of a list it samples one.

    Its layers add nothing, so each token is followed by the one that its embedding names.
    """
    steps = [(at, one) for at, piece in enumerate(pieces) for one in (piece if isinstance(piece, list) else [piece])]
    spelled = [piece.encode() if isinstance(piece, str) else piece for _, piece in steps]
    script = ["".join(VOCABULARY.tokens[byte] for byte in piece) for piece in spelled]
    known = [*VOCABULARY.tokens, *control]
    tokens = known + [token for token in script if token not in known]
    ids, places = [tokens.index(token) for token in script], [at for at, _ in steps]

    weights = {name: np.full_like(values, "norm" in name) for name, values in float_weights(MODEL).items()}
    step = np.zeros(len(tokens), int)
    step[ids] = [at + 1 for at in places]
    weights["token_embd.weight"] = np.eye(MODEL.width, dtype="<f4")[step]
    weights["output.weight"] = np.zeros((len(tokens), MODEL.width), "<f4")
    weights["output.weight"][[*ids, VOCABULARY.eos], [*places, len(pieces)]] = 10

    keys = gguf_keys(MODEL) | {"tokenizer.chat_template": template, "tokenizer.ggml.tokens": tokens}
    types = [3 if token in SPECIAL or token in control else 4 if token in added else 1 for token in tokens]
    write_single(path, keys | {"tokenizer.ggml.token_type": types}, float_tensors(MODEL, weights))
    return path
