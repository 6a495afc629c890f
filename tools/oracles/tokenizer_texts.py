"""Texts that tell tokenizers apart: many scripts, code, emoji and awkward white space."""

import random

TEXTS = [
    "The ship's mark shows how deep she's loaded; WE'VE checked, they'Ll say, and I'd agree. McDonald's iPhoneXR",
    "Load 1234567 t at 3.14159 m, 2024-06-01, x86_64 ①②③ ½ ٣٤٥٦ 一二三 Ⅻ $99+1=100",
    "def load(hold):\r\n\tif hold.mass >= 10:  # full\n        return {'a': [1, 2]}/\n/\n\n  \n}\n//.env (x) ^~|",
    "  two  spaces   three    four \u00a0 \u3000\u180e \u0085\x1c\t\t end \n \n  ",
    "Čára ponoru, Größe, déjà vu, İstanbul, đường mớn nước, Ватерлиния судна, Γραμμή φόρτωσης, ქართული",
    "载重线标志、船舶。満載喫水線はカタカナでプリムソル・ライン！ 만재 흘수선 abc中文DEF，々",
    "خط التحميل קו הטעינה जहाज़ की भार रेखा கப்பல் เส้นแนวน้ำบรรทุก",
    "🦉🚢 👩🏽\u200d✈\ufe0f 🇳🇴 ❤\ufe0f! 𝒜𝓫 \U0010fffd\ufeff\x00\x7f",
    "e\u0301 a\u0323\u0307 a\u0307\u0323 \u1112\u1161\u11ab \u212b \u0958 \u0f73 \u0301x \u2581marked\u2581\u2581",
    " ",
    "",
]

_BLOCKS = [(0x00, 0x7F), (0x80, 0x58F), (0x5D0, 0x6FF), (0x900, 0x97F), (0x2000, 0x206F), (0x3000, 0x30FF)]


def shuffled_text(seed: int, extra: list[str], fragments: int = 20_000) -> str:
    """Scraps of TEXTS, runs, random characters and the `extra` strings, in an order that no one would write."""
    rng = random.Random(seed)
    whole = "".join(TEXTS)
    parts = []
    for _ in range(fragments):
        draw = rng.random()
        start = rng.randrange(len(whole))
        if draw < 0.6:
            parts.append(whole[start : start + rng.randint(1, 12)])
        elif draw < 0.75:
            parts.append(rng.choice([whole[start], " ", "\n"]) * rng.randint(1, 9))
        elif draw < 0.95 or not extra:
            parts.append(chr(rng.randint(*rng.choice(_BLOCKS))))
        else:
            parts.append(rng.choice(extra))
    return "".join(parts)
