#!/usr/bin/env python3
"""Remakes tests/data/tokenizers: tiny trained vocabularies, and the ids that `tokenizers` and `sentencepiece` give.

A case is a vocabulary and the parts of tokenizer.json to put over it. One with a `gguf_pre` is also checked as GGUF
metadata of that name.
"""

import io
import json
from pathlib import Path
from typing import Any

import sentencepiece
from tokenizer_texts import TEXTS
from tokenizers import AddedToken, Tokenizer, models, pre_tokenizers, trainers

Json = dict[str, Any]

FOLDER = Path(__file__).resolve().parents[2] / "tests" / "data" / "tokenizers"
MARK = "\u2581"
CHAT = (
    "<s><|im_start|>user\nthe ship <think> mark  <left>  she  <right>  \u00e9\u00e9! e\u0301e\u0301!<|im_end|> end</s>"
)

CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
LEAD = r"[^\r\n\p{L}\p{N}]?"
UPPER = r"\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}"
LOWER = r"\p{Ll}\p{Lm}\p{Lo}\p{M}"
NO_HAN = r"&&[^\p{Han}]"
SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
SYMBOLS = r" ?[^\s\p{L}\p{N}]+"
THREE_DIGITS = r"\p{N}{1,3}"
ASIAN_WORD = "[\u4e00-\u9fa5\u0800-\u4e00\uac00-\ud7ff]+"
CASED_WORD = (
    r"\s?[A-Za-z\x{B5}\x{C0}-\x{D6}\x{D8}-\x{F6}\x{F8}-\x{1BA}\x{1BC}-\x{1BF}\x{1C4}-\x{293}\x{295}-\x{2AF}"
    r"\x{370}-\x{373}\x{376}\x{377}\x{37B}-\x{37D}\x{37F}\x{386}\x{388}-\x{38A}\x{38C}\x{38E}-\x{3A1}"
    r"\x{3A3}-\x{3F5}\x{3F7}-\x{481}\x{48A}-\x{52F}\x{531}-\x{556}\x{10A0}-\x{10C5}\x{13A0}-\x{13F5}"
    r"\x{13F8}-\x{13FD}\x{1C90}-\x{1CBA}\x{1CBD}-\x{1CBF}\x{1D00}-\x{1D2B}\x{1D6B}-\x{1D77}\x{1D79}-\x{1D9A}"
    r"\x{1E00}-\x{1F15}\x{1F18}-\x{1F1D}\x{1F20}-\x{1F45}\x{1F48}-\x{1F4D}\x{1F50}-\x{1F57}\x{1F59}\x{1F5B}"
    r"\x{1F5D}\x{1F5F}-\x{1F7D}\x{1F80}-\x{1FB4}\x{1FB6}-\x{1FBC}\x{1FBE}\x{1FC2}-\x{1FC4}\x{1FC6}-\x{1FCC}"
    r"\x{1FD0}-\x{1FD3}\x{1FD6}-\x{1FDB}\x{1FE0}-\x{1FEC}\x{1FF2}-\x{1FF4}\x{1FF6}-\x{1FFC}\x{2102}\x{2107}"
    r"\x{210A}-\x{2113}\x{2115}\x{2119}-\x{211D}\x{2124}\x{2126}\x{2128}\x{212A}-\x{212D}\x{212F}-\x{2134}\x{2139}"
    r"\x{213C}-\x{213F}\x{2145}-\x{2149}\x{214E}\x{2183}\x{2184}\x{2C00}-\x{2C7B}\x{2C7E}-\x{2CE4}"
    r"\x{2CEB}-\x{2CEE}\x{2CF2}\x{2CF3}\x{A640}-\x{A66D}\x{A680}-\x{A69B}\x{A722}-\x{A76F}\x{A771}-\x{A787}"
    r"\x{A78B}-\x{A78E}\x{AB70}-\x{ABBF}\x{FB00}-\x{FB06}\x{FB13}-\x{FB17}\x{FF21}-\x{FF3A}\x{FF41}-\x{FF5A}"
    r"\x{10400}-\x{1044F}\x{104B0}-\x{104D3}\x{104D8}-\x{104FB}\x{10C80}-\x{10CB2}\x{10CC0}-\x{10CF2}"
    r"\x{118A0}-\x{118DF}\x{1E900}-\x{1E943}]+"
)


def split(*alternatives: str, behavior: str = "Isolated", invert: bool = False) -> Json:
    return {"type": "Split", "pattern": {"Regex": "|".join(alternatives)}, "behavior": behavior, "invert": invert}


def digits(individual: bool = True) -> Json:
    return {"type": "Digits", "individual_digits": individual}


def by_case(upper: str, lower: str, ending: str) -> str:
    return f"{LEAD}[{upper}]*[{lower}]+{ending}|{LEAD}[{upper}]+[{lower}]*{ending}"


def byte_level(*steps: Json, gpt2: bool = False, prefix: bool = False, whole: bool = False, **rest: Any) -> Json:
    last = {"type": "ByteLevel", "add_prefix_space": prefix, "trim_offsets": True, "use_regex": gpt2}
    sequence = {"type": "Sequence", "pretokenizers": [*steps, last]}
    return {"pre_tokenizer": sequence if steps else last, "model": {"ignore_merges": whole}, **rest}


def metaspace(scheme: str, splits: bool, **model: Any) -> Json:
    step = {"type": "Metaspace", "replacement": MARK, "prepend_scheme": scheme, "split": splits}
    return {"pre_tokenizer": step, "model": model}


def published_styles() -> dict[str, Json]:
    symbols = SYMBOLS + r"[\r\n]*"
    path_symbols = SYMBOLS + r"[\r\n/]*"
    llama3 = split(CONTRACTION, LEAD + r"\p{L}+", THREE_DIGITS, symbols, SPACES)
    qwen35 = split(CONTRACTION, LEAD + r"[\p{L}\p{M}]+", r"\p{N}", r" ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*", SPACES)
    gpt4o = [by_case(UPPER, LOWER, CONTRACTION + "?"), THREE_DIGITS, path_symbols, SPACES]
    kimi = split(
        r"[\p{Han}]+", by_case(UPPER + NO_HAN, LOWER + NO_HAN, CONTRACTION + "?"), THREE_DIGITS, symbols, SPACES
    )
    deepseek_punctuation = "\\s?[!-/:-~\uff01-\uff0f\uff1a-\uff5e\u2018-\u201f\u3000-\u3002]+"
    deepseek_llm = ["[\r\n]", CASED_WORD, deepseek_punctuation, r"\s+$", ASIAN_WORD]
    deepseek_coder = ["[\r\n]", r"\s?\p{L}+", r"\s?\p{P}+", ASIAN_WORD]
    deepseek_v3 = split(
        r"[!-/:-@\[-`{-~][A-Za-z]+", r"[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+", r" ?[\p{P}\p{S}]+[\r\n]*", SPACES
    )
    return {
        "gpt-2": byte_level(gpt2=True),
        "smollm": byte_level(digits(), gpt2=True),
        "llama-bpe": byte_level(llama3, whole=True),
        "dbrx": byte_level(llama3),
        "qwen2": byte_level(split(CONTRACTION, LEAD + r"\p{L}+", r"\p{N}", symbols, SPACES)),
        "qwen35": byte_level(qwen35),
        "tekken": byte_level(split(by_case(UPPER, LOWER, ""), r"\p{N}", path_symbols, SPACES), whole=True),
        "gpt-4o": byte_level(split(*gpt4o, behavior="Removed", invert=True), whole=True),
        "kimi-k2": byte_level(kimi, whole=True),
        "deepseek-llm": byte_level(*map(split, deepseek_llm), digits()),
        "deepseek-coder": byte_level(*map(split, deepseek_coder), digits()),
        "deepseek-v3": byte_level(split(THREE_DIGITS), split("[\u4e00-\u9fa5\u3040-\u30ff]+"), deepseek_v3),
    }


def other_byte_styles() -> dict[str, Json]:
    dot = {"type": "Split", "pattern": {"String": "."}, "behavior": "Removed", "invert": False}
    return {
        "composed": byte_level(gpt2=True, normalizer={"type": "NFC"}),
        "prefix-space": byte_level(digits(individual=False), dot, prefix=True),
        "merged-with-previous": byte_level(split(r"\s", behavior="MergedWithPrevious")),
        "merged-with-next": byte_level(split(r"\s", behavior="MergedWithNext")),
        "contiguous-and-empty": byte_level(split(r"\s", behavior="Contiguous"), split(r"(?=\p{Lu})")),
    }


def piece_styles() -> dict[str, Json]:
    llama2 = [{"type": "Prepend", "prepend": MARK}, {"type": "Replace", "pattern": {"String": " "}, "content": MARK}]
    return {
        "llama2": {"normalizer": {"type": "Sequence", "normalizers": llama2}, "pre_tokenizer": None},
        "mistral": metaspace("first", splits=False),
        "metaspace-words": metaspace("always", splits=True, ignore_merges=True),
        "unknown-characters": metaspace("never", splits=False, byte_fallback=False),
    }


def train(tokenizer: Tokenizer, texts: list[str], whole_word: str, **options: Any) -> Json:
    trainer = trainers.BpeTrainer(max_token_length=8, show_progress=False, **options)
    tokenizer.train_from_iterator(texts, trainer)
    file = json.loads(tokenizer.to_str())
    file["added_tokens"] = []  # the trainer counts fallback bytes among them
    vocabulary = file["model"]["vocab"]
    vocabulary.setdefault(whole_word, len(vocabulary))  # only ignore_merges can reach it
    tokenizer = Tokenizer.from_str(json.dumps(file))
    tokenizer.add_special_tokens(["<unk>", "<s>", "</s>", "<|im_start|>", "<|im_end|>"])
    tokenizer.add_special_tokens([AddedToken("<left>", lstrip=True), AddedToken("<right>", rstrip=True)])
    tokenizer.add_tokens([AddedToken("<think>", normalized=False), "    ", "        ", "\u00e9\u00e9!"])
    return dict(json.loads(tokenizer.to_str()))


def train_bytes() -> Json:
    """Trained without splitting, so that merges cross word boundaries and a wrong split changes the ids."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    return train(
        tokenizer, TEXTS, "\u0120checked", vocab_size=800, initial_alphabet=pre_tokenizers.ByteLevel.alphabet()
    )


def train_pieces() -> Json:
    """Trained on the first texts only, so that the others fall back on bytes. Its merges take the older form."""
    tokenizer = Tokenizer(models.BPE(unk_token="<unk>", fuse_unk=True, byte_fallback=True))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(split=False)
    reserved = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    file = train(tokenizer, TEXTS[:6], MARK + "checked,", vocab_size=650, special_tokens=reserved)
    file["model"]["merges"] = [" ".join(pair) for pair in file["model"]["merges"]]
    return file


def train_sentencepiece() -> Json:
    """A model in the form of GGUF metadata, with the ids of TEXTS."""
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(TEXTS[:6]),
        model_writer=model,
        model_type="bpe",
        vocab_size=600,
        byte_fallback=True,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        allow_whitespace_only_pieces=True,
        minloglevel=2,
    )
    oracle = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    ids = range(oracle.vocab_size())
    return {
        "tokens": [oracle.id_to_piece(i) for i in ids],
        "scores": [int(oracle.get_score(i)) for i in ids],
        "token_type": [
            2 if oracle.is_unknown(i) else 3 if oracle.is_control(i) else 6 if oracle.is_byte(i) else 1 for i in ids
        ],
        "ids": [oracle.encode(text) for text in TEXTS],
    }


def make_case(name: str, vocabulary: str, file: Json, patch: Json) -> Json:
    patched = {**file, **patch, "model": {**file["model"], **patch.get("model", {})}}
    oracle = Tokenizer.from_str(json.dumps(patched))
    chat = oracle.encode(CHAT, add_special_tokens=False).ids
    oracle.encode_special_tokens = True
    ids = [oracle.encode(text, add_special_tokens=False).ids for text in [*TEXTS, CHAT]]
    return {"name": name, "vocabulary": vocabulary, "patch": patch, "ids": ids, "chat_ids": chat}


def write(name: str, value: Any) -> None:
    (FOLDER / name).write_text(json.dumps(value, ensure_ascii=False, separators=(",", ":")) + "\n", encoding="utf-8")


def main() -> None:
    by_bytes, by_pieces = train_bytes(), train_pieces()
    cases = [{**make_case(n, "bytes.json", by_bytes, p), "gguf_pre": n} for n, p in published_styles().items()]
    cases += [make_case(n, "bytes.json", by_bytes, p) for n, p in other_byte_styles().items()]
    cases += [make_case(n, "pieces.json", by_pieces, p) for n, p in piece_styles().items()]
    if len({json.dumps(case["ids"]) for case in cases}) < len(cases):
        raise SystemExit("two styles give the same ids, so the texts cannot tell them apart")
    FOLDER.mkdir(parents=True, exist_ok=True)
    write("bytes.json", by_bytes)
    write("pieces.json", by_pieces)
    write("sentencepiece.json", train_sentencepiece())
    write("cases.json", {"texts": TEXTS, "chat": CHAT, "cases": cases})


if __name__ == "__main__":
    main()
