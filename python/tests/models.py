"""Small models whose operators ExecuTorch's own U55 partitioner leaves on the CPU."""

import torch
from torch import nn


def ints(*shape, low=-100, high=100, dtype=torch.int32):
    return torch.randint(low, high, shape, dtype=dtype)


class MaskedAttention(nn.Module):
    """Two heads over 16 tokens, with a padding mask that arrives at run time."""

    def __init__(self):
        super().__init__()
        self.qkv = nn.Linear(32, 96)
        self.out = nn.Linear(32, 32)

    def forward(self, x, padding):
        q, k, v = (part.view(1, 16, 2, 16).transpose(1, 2) for part in self.qkv(x).split(32, -1))
        scores = (q @ k.transpose(2, 3) * 0.25).masked_fill(padding, -8.0)
        return self.out((scores.softmax(-1) @ v).transpose(1, 2).reshape(1, 16, 32))

    def example(self):
        return torch.randn(1, 16, 32), torch.rand(1, 1, 1, 16) > 0.6


class ThresholdHead(nn.Module):
    """A multi-label classifier that answers 0 or 1 for each label."""

    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(3, 8, 3, stride=2)
        self.head = nn.Linear(8 * 7 * 7, 10)

    def forward(self, x):
        scores = self.head(self.conv(x).relu().flatten(1)).sigmoid()
        return (scores > 0.5).to(torch.int8)

    def example(self):
        return (torch.randn(1, 3, 16, 16),)


class BoolPorts(nn.Module):
    def forward(self, enabled, a, b):
        above = a > b
        return above & enabled, torch.where(above, a, b), ~enabled

    def example(self):
        return torch.rand(4, 8) > 0.5, ints(4, 8), ints(4, 8)


class Embedding(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(50, 16)
        self.head = nn.Linear(16, 4)

    def forward(self, tokens):
        return self.head(self.table(tokens))

    def example(self):
        return (ints(1, 8, low=0, high=50),)


class UnpackPixels(nn.Module):
    """Takes RGB565 apart: a shift that must not round, a mask and a narrowing cast."""

    def forward(self, pixels):
        return ((pixels >> 5) & 63).to(torch.int8)

    def example(self):
        return (ints(4, 8, low=0, high=65536),)


class IgnoresAnInput(nn.Module):
    """No int8 is above 200, so a rewrite that sees this no longer reads `a`."""

    def forward(self, a, b):
        return torch.where(a.to(torch.int32) > 200, b, b + b)

    def example(self):
        return ints(4, 8, dtype=torch.int8), ints(4, 8)
