"""A functional model of the Ethos-U55, for playing Vela's register commands.

It is our reading of the registers, not Arm's simulator. Where it agrees with the reference model
on most graphs and disagrees on a pattern, the pattern's command stream deserves a look. It knows
nothing of timing, block order or accumulator overflow.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
from ethosu import mlw_codec

from harness.values import Array

_LUT_ADDRESS = 0x5800
_TO_SHRAM = 0x100
_DOUBLE, _TRUNCATE, _NATURAL = range(3)
_MUL, _ADD, _SUB, _MIN, _MAX, _LRELU, _ABS, _CLZ, _SHR, _SHL = range(10)
_MAX_POOL, _AVERAGE_POOL, _REDUCE_SUM = range(3)


class StreamError(Exception):
    pass


def _signed(value: int, bits: int) -> int:
    return value - (1 << bits) if value >> (bits - 1) else value


def _scale(value: Array, multiplier: object, shift: object, rounding: int) -> Array:
    """In Python's integers, because the product can pass 64 bits."""
    shifts = np.asarray(shift).astype(object)
    product = value.astype(object) * np.asarray(multiplier).astype(object)
    if rounding == _TRUNCATE:
        return np.asarray(np.sign(product) * (abs(product) >> shifts))
    half = (1 << shifts) >> 1
    if rounding == _DOUBLE:
        half = half + np.where(shifts > 31, np.where(product >= 0, 1 << 30, -(1 << 30)), 0)
    return np.asarray((product + half) >> shifts)


@cache
def _stream_order(shape: tuple[int, ...], *layout: int) -> Array:
    """For each place in a weight stream, 1 + the index of its OHWI weight, or 0 for padding.

    Vela's encoder is asked where it puts things, one byte of the index at a time.
    """
    index = np.arange(1, np.prod(shape) + 1).reshape(shape)
    order = 0
    for shift in range(0, int(index.max()).bit_length(), 8):
        digits = (index >> shift & 255).astype(np.int16)
        stream, length = mlw_codec.reorder_encode(8, 8, digits, *layout)
        order = order + (np.array(mlw_codec.decode(stream)[:length]) << shift)
    return np.asarray(order)


class Npu:
    def __init__(self, weights: Array, scratch_size: int) -> None:
        # Junk, so that reading what nothing wrote shows.
        self.scratch = np.random.default_rng(0).integers(0, 256, scratch_size, np.uint8)
        self._memory = {0: weights, 1: self.scratch, 2: self.scratch}
        self._shram = np.zeros(0x6000, np.uint8)
        self._value: dict[str, int] = defaultdict(int)
        self._payload: dict[str, int] = defaultdict(int)

    def execute(self, command: str, parameter: int, payload: int) -> None:
        if command.startswith("SET_"):
            self._value[command[4:]], self._payload[command[4:]] = parameter, payload
        elif command == "OP_DMA_START":
            self._copy()
        elif command == "OP_ELEMENTWISE":
            self._write(self._elementwise(parameter))
        elif command == "OP_POOL":
            self._write(self._pool(parameter))
        elif command in ("OP_CONV", "OP_DEPTHWISE"):
            self._write(self._convolve(depthwise=command == "OP_DEPTHWISE"))

    def _bytes(self, name: str) -> Array:
        start = self._payload[f"{name}_BASE"]
        memory = self._memory[self._value[f"{name}_REGION"]]
        return memory[start : start + self._payload[f"{name}_LENGTH"]]

    def _copy(self) -> None:
        source, target, size = (self._payload[f"DMA0_{it}"] for it in ("SRC", "DST", "LEN"))
        data = self._memory[self._value["DMA0_SRC_REGION"]][source : source + size]
        region = self._value["DMA0_DST_REGION"]
        memory = self._shram if region & _TO_SHRAM else self._memory[region]
        if data.size < size or target + size > memory.size:
            raise StreamError("a copy is out of bounds")
        memory[target : target + size] = data.copy()

    def _dtype(self, fm: str) -> np.dtype[Any]:
        precision = self._value[f"{fm}_PRECISION"]
        width = 1 << (precision >> (1 if fm == "OFM" else 2) & 3)
        return np.dtype(f"<{'i' if precision & 1 else 'u'}{width}")

    def _number(self, register: str, fm: str) -> int:
        value = self._value[register]
        return _signed(value, 16) if self._dtype(fm).kind == "i" else value

    @property
    def _ofm_shape(self) -> list[int]:
        return [self._value[f"OFM_{axis}_M1"] + 1 for axis in ("HEIGHT", "WIDTH", "DEPTH")]

    @property
    def _rounding(self) -> int:
        return self._value["OFM_PRECISION"] >> 14

    def _locate(self, fm: str, shape: list[int]) -> tuple[Array, Array]:
        """A feature map's memory, and the address of each byte of each element."""
        y, x, c = np.indices(shape)
        width = self._dtype(fm).itemsize
        stride_y, stride_x, stride_c = (
            _signed(self._payload[f"{fm}_STRIDE_{axis}"], 32) for axis in "YXC"
        )
        # A rolling buffer continues in a second tile below the first.
        height = self._value[f"{fm}_HEIGHT0_M1"] + 1
        below = self._payload[f"{fm}_BASE2"] - height * stride_y
        address = np.where(y < height, self._payload[f"{fm}_BASE0"], below) + y * stride_y
        if self._value[f"{fm}_PRECISION"] >> 6 & 1:
            address += c // 16 * stride_c + (16 * x + c % 16) * width
        else:
            address += x * stride_x + c * width
        memory = self._memory[self._value[f"{fm}_REGION"]]
        if address.size and (address.min() < 0 or address.max() + width > memory.size):
            raise StreamError(f"the {fm} is out of bounds")
        return memory, address[..., None] + np.arange(width)

    def _read(self, fm: str, shape: list[int]) -> Array:
        memory, addresses = self._locate(fm, shape)
        values = np.ascontiguousarray(memory[addresses]).view(self._dtype(fm))[..., 0]
        return np.asarray(values.astype(np.int64) - self._number(f"{fm}_ZERO_POINT", fm))

    def _write(self, values: Array) -> None:
        dtype, activation = self._dtype("OFM"), self._value["ACTIVATION"]
        if dtype.itemsize < 4 or activation >> 12:
            values = values + self._number("OFM_ZERO_POINT", "OFM")
            low, high = (self._number(f"ACTIVATION_{end}", "OFM") for end in ("MIN", "MAX"))
            values = np.clip(values, low, high)
        values = np.clip(values, -(1 << 31), (1 << 31) - 1).astype(np.int64)
        if activation & 16:
            table = self._shram[_LUT_ADDRESS + 256 * (activation & 7) :]
            if dtype.itemsize == 1:
                values = table[values - np.iinfo(dtype).min]
            else:
                entries = table.view(np.int16).reshape(-1, 2)[(values >> 7) + 256].astype(np.int64)
                values = entries[..., 0] + ((entries[..., 1] * (values & 127) + 64) >> 7)
        memory, addresses = self._locate("OFM", self._ofm_shape)
        if memory is not self.scratch:
            raise StreamError("the OFM lies among the weights")
        values = np.broadcast_to(values, self._ofm_shape)
        memory[addresses] = np.ascontiguousarray(values.astype(dtype))[..., None].view(np.uint8)

    def _rescale(self, values: Array) -> Array:
        """By the global scale, or by each channel's bias, multiplier and shift."""
        if self._value["OFM_PRECISION"] >> 8 & 1:
            return _scale(
                values, self._payload["OFM_SCALE"], self._value["OFM_SCALE"], self._rounding
            )
        data = self._bytes("SCALE").tobytes()
        records = [
            int.from_bytes(data[10 * c : 10 * c + 10], "little") for c in range(values.shape[2])
        ]
        bias = np.array([_signed(record % (1 << 40), 40) for record in records])
        multipliers = [(record >> 40) % (1 << 32) for record in records]
        return _scale(values + bias, multipliers, [r >> 72 & 63 for r in records], self._rounding)

    def _elementwise(self, mode: int) -> Array:
        a = self._read("IFM", self._ofm_shape)
        if mode == _ABS:
            return self._rescale(np.abs(a))
        if mode == _CLZ:
            return np.asarray(32 - np.frexp(a % (1 << 32))[1])
        broadcast = self._value["IFM2_BROADCAST"]
        if broadcast & 128:
            b = np.asarray(
                self._number("IFM2_SCALAR", "IFM2") - self._number("IFM2_ZERO_POINT", "IFM2")
            )
        else:
            b = self._read(
                "IFM2", [1 if broadcast >> i & 1 else n for i, n in enumerate(self._ofm_shape)]
            )
        a, b = np.broadcast_arrays(*((b, a) if broadcast & 64 else (a, b)))
        if mode in (_ADD, _SUB):
            a, b = self._scale_operands(a, b)
            return self._rescale(a + b if mode == _ADD else a - b)
        if mode == _MUL:
            # Nothing public says whether an int32 product wraps, so TOSA's answer is assumed.
            wraps = self._dtype("OFM").itemsize == 4 and not self._value["OFM_SCALE"]
            return self._rescale((a * b).astype(np.int32) if wraps else a * b)
        if mode == _SHR:
            return _scale(a, 1, b & 63, self._rounding)
        if mode == _SHL:
            return np.asarray((a << (b & 31)).astype(np.int32))
        return np.asarray(np.minimum(a, b) if mode == _MIN else np.maximum(a, b))

    def _scale_operands(self, a: Array, b: Array) -> tuple[Array, Array]:
        precision, width = self._value["IFM_PRECISION"], self._dtype("IFM").itemsize
        if width == 4:
            return a, b
        mode = precision >> 8 & 3
        if mode == 0:
            return a * self._payload["OPA_SCALE"], b * self._payload["OPB_SCALE"]
        # One operand gets a full 32-bit scale, and the other a fixed shift.
        scale = self._payload["OPA_SCALE"], self._value["OPA_SCALE"], precision >> 14
        shift = 19 if width == 1 else 14
        return (_scale(a, *scale), b << shift) if mode == 1 else (a << shift, _scale(b, *scale))

    @property
    def _dilation(self) -> list[int]:
        return [1 + (self._value["KERNEL_STRIDE"] >> bit & 1) for bit in (4, 3)]

    @property
    def _reach(self) -> list[int]:
        return [self._value[f"KERNEL_{axis}_M1"] + 1 for axis in ("HEIGHT", "WIDTH")]

    def _taps(self) -> Iterator[tuple[Array, Array]]:
        """For each kernel element: what it sees at each output pixel, and whether that is input."""
        bits, upscale = self._value["KERNEL_STRIDE"], self._value["IFM_UPSCALE"]
        strides = [1 + (bits >> low & 1) + 2 * (bits >> high & 1) for low, high in ((1, 9), (0, 6))]
        sides = (("TOP", "BOTTOM"), ("LEFT", "RIGHT"))
        pads = [tuple(self._value[f"IFM_PAD_{side}"] for side in axis) for axis in sides]
        spans = [(self._ofm_shape[i] - 1) * strides[i] + 1 for i in range(2)]
        sizes = [spans[i] + self._reach[i] - 1 - sum(pads[i]) for i in range(2)]
        if min(sizes) < 0:
            raise StreamError("the padding is larger than the IFM needs")
        stored = [(size + 1) // 2 if upscale else size for size in sizes]
        image = self._read("IFM", [*stored, self._value["IFM_DEPTH_M1"] + 1])
        if upscale:
            image = image.repeat(2, 0).repeat(2, 1)[: sizes[0], : sizes[1]]
        if upscale == 2:
            image[1::2] = image[:, 1::2] = 0
        inside = np.pad(np.ones([*sizes, 1], bool), [*pads, (0, 0)])
        image = np.pad(image, [*pads, (0, 0)])
        for y in range(0, self._reach[0], self._dilation[0]):
            for x in range(0, self._reach[1], self._dilation[1]):
                window = np.s_[y : y + spans[0] : strides[0], x : x + spans[1] : strides[1]]
                yield image[window], inside[window]

    def _pool(self, mode: int) -> Array:
        taps, inside = (np.array(it) for it in zip(*self._taps(), strict=True))
        if mode == _REDUCE_SUM:
            return self._rescale(taps.sum(0).sum(2, keepdims=True))
        if taps.shape[3] != self._ofm_shape[2]:
            raise StreamError("a pool changes the depth")
        if mode == _MAX_POOL:
            return np.asarray(np.where(inside, taps, -(1 << 40)).max(0))
        if inside.all():
            return self._rescale(taps.sum(0))
        total, count = taps.sum(0), np.maximum(inside.sum(0), 1)
        return np.asarray(np.sign(total) * ((2 * abs(total) + count) // (2 * count)))

    def _convolve(self, *, depthwise: bool) -> Array:
        kernel = [
            (reach - 1) // step + 1 for reach, step in zip(self._reach, self._dilation, strict=True)
        ]
        shape = (self._ofm_shape[2], *kernel, 1 if depthwise else self._value["IFM_DEPTH_M1"] + 1)
        order = _stream_order(
            shape,
            self._value["OFM_BLK_DEPTH_M1"] + 1,
            depthwise,
            self._value["KERNEL_STRIDE"] >> 2 & 1,
            8 * self._dtype("IFM").itemsize,
            *(8 // step for step in self._dilation),
        )
        stream = mlw_codec.decode(bytearray(self._bytes("WEIGHT")))
        if len(stream) < order.size or (depthwise and shape[0] != self._value["IFM_DEPTH_M1"] + 1):
            raise StreamError("the weights do not fit the operation")
        weights = np.zeros(np.prod(shape) + 1, np.int64)
        weights[order] = stream[: order.size]
        slices = weights[1:].reshape(shape[0], -1, shape[3]).transpose(1, 2, 0)
        products = [
            tap * weight[0] if depthwise else tap @ weight
            for (tap, _), weight in zip(self._taps(), slices, strict=True)
        ]
        return self._rescale(np.sum(products, 0))
