"""Learn which module of Python's standard library a docstring is from, by pooling its words.

Usage: python examples/pool_text.py
"""

from __future__ import annotations

import importlib
import inspect
import re
from collections import Counter
from itertools import accumulate

import torch
import torch.nn.functional as F

import gridwarp.torch

MODULES = ["decimal", "email.message", "inspect", "logging", "math", "os", "socket", "tarfile"]


def docstrings(name: str) -> list[list[str]]:
    """Return the words of each distinct docstring of a module's members, and of their members."""
    members = list(vars(importlib.import_module(name)).values())
    members += [m for c in members if inspect.isclass(c) for m in vars(c).values()]
    texts = {m.__doc__ for m in members if inspect.isroutine(m) and m.__doc__}
    return [re.findall("[a-z]+", text.lower()) for text in sorted(texts)]


def as_bags(texts: list[list[str]], vocabulary: dict[str, int]) -> tuple[torch.Tensor, ...]:
    """An unknown word gets index 0, the padding."""
    indices = [vocabulary.get(word, 0) for words in texts for word in words]
    return torch.tensor(indices), torch.tensor([0, *accumulate(map(len, texts))])


def main() -> None:
    torch.manual_seed(0)
    examples = [(words, label) for label, name in enumerate(MODULES) for words in docstrings(name)]
    train = [example for index, example in enumerate(examples) if index % 5]
    test = examples[::5]
    counts = Counter(word for words, _ in train for word in words)
    vocabulary = {word: index for index, word in enumerate(counts, 1)}

    # One column for each module, so the mean of a text's rows is its scores.
    scores = gridwarp.torch.EmbeddingBag(
        len(vocabulary) + 1, len(MODULES), sparse=True, include_last_offset=True, padding_idx=0
    )
    torch.nn.init.zeros_(scores.weight)
    optimizer = torch.optim.SparseAdam(scores.parameters(), lr=0.2)
    bags, labels = (
        as_bags([words for words, _ in train], vocabulary),
        torch.tensor([label for _, label in train]),
    )
    for _ in range(100):
        optimizer.zero_grad()
        F.cross_entropy(scores(*bags), labels).backward()
        optimizer.step()

    guesses = scores(*as_bags([words for words, _ in test], vocabulary)).argmax(1)
    truth = torch.tensor([label for _, label in test])
    print(
        f"{len(train)} docstrings with {len(vocabulary)} distinct words, and {len(test)} held out"
    )
    print(f"always guessing the largest module: {truth.bincount().max() / len(test):.0%} right")
    print(f"pooling the words: {(guesses == truth).float().mean():.0%} right")


if __name__ == "__main__":
    main()
