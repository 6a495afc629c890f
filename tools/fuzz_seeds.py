"""The inputs that fuzzing starts from, made of the tests' fixtures. Each target's file describes its input."""

import io
import json
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from modelgen.gguf_file import write_gguf
from modelgen.tiny import VOCABULARY

DATA = Path(__file__).parent.parent / "tests" / "data"
TEXT = "It's 12345 t:  déjà\r\n\tvu 一二 <|im_end|><s><think> \U0001f989".encode()

SCHEMA = """{"type": "object", "required": ["code"], "properties": {"code": {"type": "string"}, \
"rank": {"type": "integer"}, "note": {"type": ["string", "null", "array"]}, "more": {}}}"""
ARGUMENTS = {"code": '00"7\u00e9', "rank": 7, "note": [1.5e3, "\n"], "more": {"a": [True, None, "\\\U0001f989"]}}


def packed(name: str, content: bytes, zeros: int = 0) -> bytes:
    return f"{name} {zeros}\n".encode() + content + b"\n@@@@"


def without_weights(path: Path) -> bytes:
    content = path.read_bytes()
    if path.suffix == ".safetensors":
        end = 8 + struct.unpack_from("<Q", content)[0]
        return packed(path.name, content[8:end], len(content) - end)
    if path.suffix != ".gguf":
        return packed(path.name, content)
    # A GGUF's last entry ends within 96 bytes of the start of its name.
    end = max(content.rfind(b"blk."), content.rfind(b".weight")) + 96 if b".weight" in content else len(content)
    return packed(path.name, content[:end], len(content[end:]))


def gguf(models: Path) -> Iterator[bytes]:
    yield packed("m.gguf", (DATA / "formats" / "every_type.gguf").read_bytes())
    yield b"".join(map(without_weights, sorted(models.glob("*-of-*.gguf"))))
    yield from (without_weights(path) for path in sorted(models.glob("*.gguf")) if "-of-" not in path.name)


def safetensors(models: Path) -> Iterator[bytes]:
    for config in (DATA / "formats" / "every_type" / "config.json", *sorted(models.glob("*/config.json"))):
        files = (path for path in sorted(config.parent.iterdir()) if path.name != "tokenizer.json")
        yield b"".join(without_weights(path) for path in files)


def tokenizers(models: Path) -> Iterator[bytes]:
    rest = packed("config.json", b'{"eos_token_id": [1, 2]}') + packed("model.safetensors", b"{}")
    rest += packed("text", TEXT)
    yield rest + b"".join(packed(name, json.dumps(file).encode()) for name, file in VOCABULARY.json_files().items())
    for name in ("bytes.json", "pieces.json"):
        yield rest + packed("tokenizer.json", (DATA / "tokenizers" / name).read_bytes())
    yield rest + packed("tokenizer.json", (models / "embedders" / "bert" / "tokenizer.json").read_bytes())
    model = json.loads((DATA / "tokenizers" / "sentencepiece.json").read_bytes())
    pieces = {"model": "llama", "tokens": model["tokens"], "token_type": model["token_type"]}
    pieces["scores"] = [int(score) for score in model["scores"]]
    for keys in ({f"tokenizer.ggml.{key}": value for key, value in pieces.items()}, VOCABULARY.gguf_keys("llama-bpe")):
        out = io.BytesIO()
        write_gguf(out, keys, [], [])
        yield packed("text", TEXT) + packed("m.gguf", out.getvalue())


def templates(_: Path) -> Iterator[bytes]:
    for line in (DATA / "template_cases.jsonl").read_bytes().splitlines()[1:]:
        yield json.loads(line)["source"].encode()


def with_bare_keys(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{with_bare_keys(member)}" for key, member in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(with_bare_keys, value)) + "]"
    return f'<|"|>{value}<|"|>' if isinstance(value, str) else json.dumps(value)


def calls_in_each_syntax() -> list[str]:
    """In the order of call_syntaxes()."""
    whole = json.dumps(ARGUMENTS)
    values = {key: value if isinstance(value, str) else json.dumps(value) for key, value in ARGUMENTS.items()}

    def tagged(pattern: str) -> str:
        return "".join(pattern.format(key, value, str(key == "code").lower()) for key, value in values.items())

    parameters = tagged('<｜DSML｜parameter name="{0}" string="{2}">{1}</｜DSML｜parameter>\n')
    invocation = f'<｜DSML｜invoke name="find">\n{parameters}</｜DSML｜invoke>'
    begin, end = "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>", "<｜tool▁call▁end｜><｜tool▁calls▁end｜>"
    function = f"\n<function=find>\n{tagged('<parameter={}>\n{}\n</parameter>\n')}</function>\n"
    kimi = f"<|tool_call_begin|>functions.find:0<|tool_call_argument_begin|>{whole}<|tool_call_end|>"
    return [
        f'<tool_call>\n{{"name": "find", "arguments": {whole}}}\n</tool_call>',
        f"<tool_call>{function}</tool_call>",
        f"<zyphra_tool_call>{function}</zyphra_tool_call>",
        f"<tool_call>find{tagged('<arg_key>{}</arg_key>\n<arg_value>{}</arg_value>')}</tool_call>",
        f"{begin}function<｜tool▁sep｜>find\n```json\n{whole}\n```{end}",
        f"{begin}find<｜tool▁sep｜>{whole}{end}",
        f"<｜DSML｜function_calls>\n{invocation}\n</｜DSML｜function_calls>",
        f"<｜DSML｜tool_calls>\n{invocation}\n</｜DSML｜tool_calls>",
        f"<|tool_calls_section_begin|>{kimi}<|tool_calls_section_end|>",
        f"[TOOL_CALLS]find[CALL_ID]a1b2c3d4e[ARGS]{whole}",
        f'[TOOL_CALLS][{{"name": "find", "arguments": {whole}, "id": "a1b2c3d4e"}}]',
        f'<|tool_call|>[{{"name": "find", "arguments": {whole}}}]',
        f'{{"name": "find", "parameters": {whole}}}',
        f"<|tool_call>call:find{with_bare_keys(ARGUMENTS)}<tool_call|>",
        f'<minimax:tool_call><invoke name="find">{tagged('<parameter name="{}">{}</parameter>')}</invoke>',
    ]


def tool_calls(_: Path) -> Iterator[bytes]:
    openings = {
        0: "",
        1: "<think>Use <tool_call>.</think>\n",
        2: "Hm. ",
        3: "Hm.[/THINK]",
        2 + 32: "Hm.</think> EN D! ",
        1 + 64: "<|channel>thought\nUse <|tool_call>.\n<channel|>",
    }
    for (syntax, call), (switches, opening) in product(enumerate(calls_in_each_syntax()), openings.items()):
        yield bytes([syntax, switches]) + f"{SCHEMA}\n{opening}{call}\n{call}".encode()
    call = f"commentary to=functions.find <|constrain|>json<|message|>{json.dumps(ARGUMENTS)}"
    for rest in (
        call,
        f"commentary<|message|>On it.<|end|><|start|>assistant<|channel|>{call}",
        "final<|message|>EN D",
    ):
        reply = f"<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>{rest}"
        yield bytes([syntax + 1, 1 + 32]) + f"{SCHEMA}\n{reply}".encode()
    invocation = '<atem:invoke name="find"><atem:parameter name="code">7</atem:parameter></atem:invoke>'
    muse = f" to=self<|message|>Hm.<|eom|><|start|>assistant to=find<|message|><atem:function_calls>{invocation}"
    inkling = (
        "<|message_model|><|content_text|>On it.<|end_message|><|message_model|>find<|content_invoke_tool_json|>"
        f'{{"name":"find","args":{json.dumps(ARGUMENTS)}}}<|end_message|>'
    )
    for place, reply in enumerate((muse, inkling), syntax + 2):
        yield bytes([place, 1]) + f"{SCHEMA}\n{reply}".encode()


def schemas(_: Path) -> Iterator[bytes]:
    for case in map(json.loads, (DATA / "schema_cases.jsonl").read_bytes().splitlines()):
        for text in case["valid"][-2:]:
            yield b"\0\4" + f"{json.dumps(case['schema'])}\n{text}".encode()
        tool = json.dumps({"properties": {"a": case["schema"]}})
        yield b"\3\0" + f"{tool}\n<tool_call>find<arg_key>a</arg_key><arg_value>{text}</arg_value></tool_call>".encode()
        yield b"\15\0" + f"{tool}\n<|tool_call>call:find{with_bare_keys({'a': json.loads(text)})}".encode()


def disk_cache(_: Path) -> Iterator[bytes]:
    save, fork, restore = bytes([0, 150, 255, 0]), bytes([0, 140, 70, 1]), bytes([2, 150, 255, 0])
    for damage in range(3, 8):
        yield save + fork + bytes([damage, 12, 0, 65]) + restore + save + restore


def requests(_: Path) -> Iterator[bytes]:
    yield b"[18446744073709552000, -9223372036854775809, -9223372036854775808, 1.5e-7, 0]"
    yield rb'{"a": "\ud83e\udd89 \\ud83e \" 1e999", "b": [1e999, "\ud83e", "\udd89\u'
    for value in ("data:image/png;base64," + "AAAA" * 300, "aB3/" * 300, 'say "a\\" ' * 120):
        yield json.dumps({"url": {"data": value}, "text": ["data", "a"]}).encode()


def http(_: Path) -> Iterator[bytes]:
    for request in (
        b"GET /a%20b%zz%4?query HTTP/1.1\r\nHost:  localhost \r\nFolded: a\r\n b\r\n\r\n",
        b"HEAD / HTTP/1.0\r\nConnection: keep-alive\r\n\r\n",
        b"POST / HTTP/1.1\r\nContent-Length: 2\r\nConnection: close\r\n\r\n{}",
        b"POST / HTTP/1.1\r\nContent-Length: 300\r\n\r\n",
        b"POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1;x=y\r\n{\r\n1\r\n}\r\n0\r\nLate: 1\r\n\r\n",
    ):
        yield request * 2


def expert_requests(_: Path) -> Iterator[bytes]:
    for sublayer, experts, rows in product((1, 2), (1, 3), (1, 2)):
        head = struct.pack("5I", sublayer, rows, experts, experts * rows, rows)
        head += b"".join(struct.pack("IfI", expert, 1, rows) for expert in range(experts))
        head += struct.pack(f"{rows}I", *range(rows)) * experts
        yield head + bytes(-len(head) % 64) + bytes(8 * rows)


def lark_grammars(_: Path) -> Iterator[bytes]:
    yield b'start: "a\\x4a"i b+ ["?"] -> shown // remark\n  | "0".."9"~1..2\n?b.2: (/x|[.\\/]./s | ""){2,}\n'
    yield b'%import common (INT, WS)\n%import common.WORD -> W\n%ignore WS\nstart: W PAIR*\nPAIR: INT "," INT'
    yield b'start: sum\n?sum: sum ("+" | "-") term | term\nterm: /[0-9]+/ | "(" sum ")"\n'
    yield 'start: ("é" | /[α-ω]{1,3}/ | "\\u00e9")+ "\\n"?\n'.encode()  # noqa: RUF001
    yield b'start: item~3\nitem: A | B\nA.1: /a+/i\nB: "b" A?\n'


def markdown(_: Path) -> Iterator[bytes]:
    yield b"# A\n\n- [x] *b* ~~c~~\n\n```js\n<img>\n```\n"
    yield b"| ![a](data:b) | <img src=c> |\n|:-|-:|\n| [d][e] | www.f.g |\n\n[e]: javascript:h"
    yield b"<script>\n\n> [![a](https://b)](mailto:c) <!-- d -->"
    yield b"1h30m0.5s"
    yield b"-500ms"


@dataclass(frozen=True)
class Corpus:
    target: str
    seeds: Callable[[Path], Iterator[bytes]]
    longest_input: int

    def write_seeds(self, folder: Path, models: Path) -> list[Path]:
        """Gives their paths, and those of past findings."""
        folder.mkdir(parents=True, exist_ok=True)
        seeds = [seed for seed in self.seeds(models) if len(seed) <= self.longest_input]
        paths = [folder / f"seed-{number}" for number in range(len(seeds))]
        for path, seed in zip(paths, seeds, strict=True):
            path.write_bytes(seed)
        for finding in sorted((DATA / "fuzz" / self.seeds.__name__).glob("*")):
            paths.append(folder / finding.name)
            paths[-1].write_bytes(finding.read_bytes())
        return paths


CORPORA = {
    corpus.seeds.__name__: corpus
    for corpus in (
        Corpus("model_files_fuzz", gguf, 24 << 10),
        Corpus("model_files_fuzz", safetensors, 48 << 10),
        Corpus("model_files_fuzz", tokenizers, 24 << 10),
        Corpus("template_fuzz", templates, 4 << 10),
        Corpus("reply_fuzz", tool_calls, 2 << 10),
        Corpus("reply_fuzz", schemas, 2 << 10),
        Corpus("disk_cache_fuzz", disk_cache, 64),
        Corpus("request_fuzz", requests, 2 << 10),
        Corpus("http_fuzz", http, 1 << 10),
        Corpus("lark_fuzz", lark_grammars, 1 << 10),
        Corpus("markdown_fuzz", markdown, 1 << 10),
        Corpus("expert_request_fuzz", expert_requests, 1 << 9),
    )
}
