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


class Int16Bmm(nn.Module):
    int16 = True

    def forward(self, a, b):
        return torch.bmm(a, b)

    def example(self):
        return torch.randn(2, 4, 8), torch.randn(2, 8, 4)


class WideTransposedConv(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.ConvTranspose2d(4, 3, 4, stride=4)

    def forward(self, x):
        return self.conv(x)

    def example(self):
        return (torch.randn(1, 4, 5, 5),)


class Frames(nn.Module):
    """A learned filter bank over audio, with a hop of 160 samples."""

    def __init__(self):
        super().__init__()
        self.conv = nn.Conv1d(1, 8, 400, stride=160, padding=200)

    def forward(self, audio):
        return self.conv(audio)

    def example(self):
        return (torch.randn(1, 1, 1680),)


class ResizeByThree(nn.Module):
    def forward(self, x):
        return nn.functional.interpolate(x, scale_factor=3, mode="bilinear")

    def example(self):
        return (torch.randn(1, 4, 6, 6),)


class EveryOperator(nn.Module):
    """One output for each of these that PyTorch has for the type."""

    OPERATORS = (
        torch.le,
        torch.lt,
        torch.ge,
        torch.gt,
        torch.eq,
        torch.ne,
        torch.logical_and,
        torch.logical_or,
        torch.logical_xor,
        torch.minimum,
        torch.maximum,
        torch.bitwise_and,
        torch.bitwise_or,
        torch.bitwise_xor,
        torch.add,
        torch.sub,
        torch.mul,
        lambda a, b: torch.logical_not(a),
        lambda a, b: torch.bitwise_not(a),
        lambda a, b: torch.abs(a),
        lambda a, b: torch.neg(a),
        lambda a, b: a >> 2,
        lambda a, b: a << 1,
        lambda a, b: torch.div(a, 3, rounding_mode="trunc"),
        lambda a, b: torch.clamp(a, -3, 5),
        lambda a, b: torch.where(a.flip(0) != 0, a, b),
        lambda a, b: a.amax(1),
        lambda a, b: a.amin(0),
        lambda a, b: a.any(1),
        lambda a, b: a.sum(1, dtype=torch.int32),
        lambda a, b: a.flip(1),
        lambda a, b: a.t().contiguous(),
        lambda a, b: torch.cat([a, b], 1),
        lambda a, b: a[[0, -1]],
        lambda a, b: a[:, [2, 0, 1]],
        lambda a, b: a.to(torch.int8),
        lambda a, b: b.to(torch.bool),
    )

    def __init__(self, dtype):
        super().__init__()
        self.dtype = dtype
        self.operators = [operator for operator in self.OPERATORS if self.has(operator)]

    def has(self, operator):
        try:
            return operator(*self.example()).dtype != torch.int64
        except RuntimeError:
            return False

    def forward(self, a, b):
        return tuple(operator(a, b) for operator in self.operators)

    def example(self):
        low, high = (0, 2) if self.dtype == torch.bool else (-11, 12)
        return tuple(ints(4, 8, low=low, high=high).to(self.dtype) for _ in range(2))
