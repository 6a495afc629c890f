#!/usr/bin/env python3
"""Print seeded word problems of two or three steps as JSON Lines, for evaluate_reasoning.py."""

import argparse
import json
import random
from collections.abc import Callable

FORM = ' Work step by step, and end with "The answer is" and the number.'
GOODS = ("ropes", "lamps", "flags", "buckets", "oars", "charts", "nets", "barrels")

Problem = tuple[str, int]


def deliveries(rng: random.Random, goods: str) -> Problem:
    start, added, sold = rng.randint(20, 90), rng.randint(10, 60), rng.randint(5, 19)
    text = (
        f"A shop has {start} {goods}. It gets {added} more, and then sells {sold}. How many {goods} does it have now?"
    )
    return text, start + added - sold


def crates(rng: random.Random, goods: str) -> Problem:
    count, each, lost = rng.randint(3, 9), rng.randint(6, 15), rng.randint(2, 12)
    text = f"A ship carries {count} crates with {each} {goods} in each. A storm ruins {lost} of the {goods}."
    return f"{text} How many {goods} are left?", count * each - lost


def change(rng: random.Random, goods: str) -> Problem:
    count, price = rng.randint(2, 7), rng.randint(3, 12)
    text = f"A sailor buys {count} {goods} for {price} dollars each, and pays with 100 dollars."
    return f"{text} How many dollars does the sailor get back?", 100 - count * price


def shares(rng: random.Random, goods: str) -> Problem:
    boats, each, kept = rng.randint(2, 8), rng.randint(3, 12), rng.randint(2, 15)
    text = f"A harbour has {boats * each + kept} {goods}. It keeps {kept}, and shares the rest among {boats} boats."
    return f"{text} How many {goods} does each boat get?", each


def three_days(rng: random.Random, goods: str) -> Problem:
    first, times, fewer = rng.randint(6, 20), rng.randint(2, 4), rng.randint(2, 9)
    text = f"A yard makes {first} {goods} on Monday, and {times} times as many on Tuesday."
    text += f" On Wednesday it makes {fewer} fewer than on Tuesday. How many {goods} does it make in all?"
    return text, first + 2 * first * times - fewer


KINDS: tuple[Callable[[random.Random, str], Problem], ...] = (deliveries, crates, change, shares, three_days)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    rng = random.Random(args.seed)
    for index in range(args.count):
        text, answer = KINDS[index % len(KINDS)](rng, rng.choice(GOODS))
        print(json.dumps({"problem": text + FORM, "answer": answer}))


if __name__ == "__main__":
    main()
