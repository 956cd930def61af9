"""The graphs behind the operator table: at least one for each operator of TOSA 1.0.

Each is in the text form and has the output %y. `@` stands for the shape [1,8,8,16].
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Case:
    operator: str
    label: str
    graph: str
    max_cycles: int | None = None
    """What the first sequence tried for this case cost. No later one may cost more."""


def _same(operator: str, dtype: str, arity: int, rest: str = "", most: int | None = None) -> Case:
    operands = ", ".join(f"%{name}: {dtype}@" for name in "ab"[:arity])
    return Case(operator, dtype, f"%y: {dtype}@ = {operator.lower()} {operands}{rest}", most)


def _scaled(operator: str, label: str, result: str, call: str, dtype: str = "i8") -> Case:
    """An operator with the RESCALE that brings its sums back to `dtype`."""
    wide = result.startswith("i48")
    factor = "i16(23170), i8(26)" if wide else "i32(1518500250), i8(38)"
    rescale = (
        f"rescale %s, {factor}, {result[:3]}(0), {dtype}(0) {{scale32 = {str(not wide).lower()}}}"
    )
    return Case(operator, label, f"%s: {result} = {call}\n%y: {dtype}{result[3:]} = {rescale}")


def _branch(name: str, body: str, outputs: str = "%r") -> str:
    return f'\nregion "{name}"\ninput %i: i32[], %p: i32@\n{body}\noutput {outputs}'


_WEIGHTS = "(3, -7, 1, 12, -5, 0, 9, ...)"
_TAIL = "i32(0), i8(0), i8(0)"
_CHOICE = '{then_graph = "t", else_graph = "e"}\noutput %y'
_FLOAT_UNARY = "CEIL COS ERF EXP FLOOR LOG RECIPROCAL RSQRT SIGMOID SIN TANH"
_STATE = 'tensor %v: i8@ {variable = true, variable_name = "v"}\n'
_STATE += "%v = identity %a: i8@\n%y: i8@ = identity %v"

CASES = [
    *(_same(it, "f32", 1) for it in _FLOAT_UNARY.split()),
    _same("POW", "f32", 2),
    Case("FFT2D", "f32", "%y: f32[1,8,8], %z: f32[1,8,8] = fft2d %a: f32[1,8,8], %b: f32[1,8,8]"),
    Case("RFFT2D", "f32", "%y: f32[1,8,5], %z: f32[1,8,5] = rfft2d %a: f32[1,8,8]"),
    Case("REDUCE_PRODUCT", "f32", "%y: f32[1,8,8,1] = reduce_product %a: f32@ {axis = 3}"),
    Case("CUSTOM", "any", '%y: i8@ = custom %a: i8@ {operator_name = "f", domain_name = "d"}'),
    *(_same(it, "i32", 1) for it in ("ABS", "CLZ", "BITWISE_NOT")),
    *(_same(it, "i32", 2) for it in ("ADD", "SUB", "MAXIMUM", "MINIMUM")),
    *(_same(it, "i32", 2) for it in ("BITWISE_AND", "BITWISE_OR", "BITWISE_XOR", "INTDIV")),
    _same("BITWISE_AND", "i8", 2, most=42_048),
    Case("BITWISE_AND", "i32 with 255", "%y: i32@ = bitwise_and %a: i32@, i32[1,1,1,1](255)"),
    Case("INTDIV", "i32 by 7", "%y: i32@ = intdiv %a: i32@, i32[1,1,1,1](7)"),
    Case(
        "INTDIV",
        "after two ABS",
        "%p: i32@ = abs %a: i32@\n%q: i32@ = abs %b: i32@\n%y: i32@ = intdiv %p, %q",
        599_552,
    ),
    *(_same(f"LOGICAL_{it}_SHIFT", t, 2) for it in ("LEFT", "RIGHT") for t in ("i8", "i32")),
    *(
        Case(
            "ARITHMETIC_RIGHT_SHIFT",
            f"i32, round = {it}",
            f"%y: i32@ = arithmetic_right_shift %a: i32@, %b: i32@ {{round = {it}}}",
        )
        for it in ("true", "false")
    ),
    _same("LOGICAL_AND", "bool", 2, most=768),
    _same("LOGICAL_OR", "bool", 2),
    _same("LOGICAL_XOR", "bool", 2),
    _same("LOGICAL_NOT", "bool", 1),
    _same("IDENTITY", "i8", 1),
    _same("CLAMP", "i8", 1, " {min_val = 0, max_val = 6}"),
    _same("NEGATE", "i8", 1, ", i8(0), i8(0)"),
    _same("TABLE", "i8", 1, f", i8[256]{_WEIGHTS}"),
    _same("RESCALE", "i8", 1, ", i32(1518500250), i8(31), i8(3), i8(0)"),
    Case("MUL", "i8", "%y: i32@ = mul %a: i8@, %b: i8@, i8(0)"),
    Case("MUL", "i32, shift 40", "%y: i32@ = mul %a: i32@, %b: i32@, i8(40)"),
    Case("EQUAL", "i32", "%y: bool@ = equal %a: i32@, %b: i32@", 11_520),
    Case("GREATER", "i32", "%y: bool@ = greater %a: i32@, %b: i32@", 6_912),
    Case(
        "GREATER",
        "i8 and a constant",
        "%w: i32@ = cast %a: i8@\n%y: bool@ = greater %w, i32[1,1,1,1](5)",
        1_568,
    ),
    Case("GREATER_EQUAL", "i32", "%y: bool@ = greater_equal %a: i32@, %b: i32@"),
    Case("SELECT", "i8", "%y: i8@ = select %c: bool@, %a: i8@, %b: i8@", 4_704),
    Case("SELECT", "i32", "%y: i32@ = select %c: bool@, %a: i32@, %b: i32@"),
    *(
        Case("CAST", f"{a} to {b}", f"%y: {b}@ = cast %a: {a}@", most)
        for a, b, most in [
            ("i8", "i32", None),
            ("i32", "i8", 5_376),
            ("i32", "bool", 3_328),
            ("i8", "bool", 1_888),
        ]
    ),
    *(
        Case(it, f"{t}, last axis", f"%y: {t}[1,8,8,1] = {it.lower()} %a: {t}@ {{axis = 3}}", most)
        for it, t, most in [
            ("REDUCE_ALL", "bool", None),
            ("REDUCE_ANY", "bool", None),
            ("REDUCE_MAX", "i8", None),
            ("REDUCE_MAX", "i32", 1_440),
            ("REDUCE_MIN", "i8", None),
            ("REDUCE_MIN", "i32", None),
            ("REDUCE_SUM", "i32", None),
        ]
    ),
    Case("ARGMAX", "i8, last axis", "%y: i32[1,8,8] = argmax %a: i8@ {axis = 3}"),
    Case("ARGMAX", "i8[1,1000]", "%y: i32[1] = argmax %a: i8[1,1000] {axis = 1}", 25_384),
    Case("REVERSE", "i8, width", "%y: i8@ = reverse %a: i8@ {axis = 2}"),
    Case("REVERSE", "i8, last axis", "%y: i8@ = reverse %a: i8@ {axis = 3}", 8_474),
    Case("REVERSE", "i32, width", "%y: i32@ = reverse %a: i32@ {axis = 2}"),
    Case("CONCAT", "i8", "%y: i8[1,8,8,32] = concat %a: i8@, %b: i8@ {axis = 3}"),
    Case("PAD", "i8", "%y: i8[1,10,10,16] = pad %a: i8@, shape(0,0,1,1,1,1,0,0), i8(0)"),
    Case("SLICE", "i8", "%y: i8[1,4,8,16] = slice %a: i8@, shape(0,2,0,0), shape(1,4,8,16)"),
    Case("TILE", "i8", "%y: i8[1,16,8,16] = tile %a: i8@, shape(1,2,1,1)"),
    Case("TRANSPOSE", "i8", "%y: i8[1,16,8,8] = transpose %a: i8@ {perms = [0, 3, 1, 2]}"),
    *(
        Case(it, "i8", "%y: i8[64,16] = reshape %a: i8@, shape(64,16)")
        for it in ("RESHAPE", "CONST_SHAPE")
    ),
    Case("CONST", "i8", f"%y: i8@ = const {_WEIGHTS}"),
    Case(
        "GATHER",
        "16 rows of a constant i8[1,200,32]",
        f"%y: i8[1,16,32] = gather i8[1,200,32]{_WEIGHTS}, %i: i32[1,16]",
        44_576,
    ),
    Case(
        "GATHER",
        "16 rows of i8[1,200,32]",
        "%y: i8[1,16,32] = gather %a: i8[1,200,32], %i: i32[1,16]",
    ),
    Case(
        "SCATTER",
        "4 rows of i8[1,64,16]",
        "%y: i8[1,64,16] = scatter %a: i8[1,64,16], %i: i32[1,4], %b: i8[1,4,16]",
    ),
    Case("MAX_POOL2D", "i8, 2x2", "%y: i8[1,7,7,16] = max_pool2d %a: i8@ {kernel = [2, 2]}"),
    Case(
        "MAX_POOL2D",
        "i8, 3x3, padded, stride 4",
        "%y: i8[1,3,3,16] = max_pool2d %a: i8@ "
        "{kernel = [3, 3], stride = [4, 4], pad = [1, 2, 1, 2]}",
    ),
    Case(
        "AVG_POOL2D",
        "i8, 2x2",
        "%y: i8[1,7,7,16] = avg_pool2d %a: i8@, i8(0), i8(0) {kernel = [2, 2]}",
    ),
    Case(
        "AVG_POOL2D",
        "i8, 9x9, padded",
        "%y: i8@ = avg_pool2d %a: i8@, i8(0), i8(0) {kernel = [9, 9], pad = [4, 4, 4, 4]}",
    ),
    *(
        _scaled("CONV2D", label, "i32[1,6,6,16]", f"conv2d %a: i8@, {weights}, {_TAIL}")
        for label, weights in [
            ("i8, 3x3", f"i8[16,3,3,16]{_WEIGHTS}"),
            ("i8, 3x3, weights at run time", "%w: i8[16,3,3,16]"),
        ]
    ),
    *(
        _scaled(
            "CONV3D",
            f"i8[1,4,8,8,16], {depth}x3x3",
            f"i32[1,{5 - depth},6,6,16]",
            f"conv3d %a: i8[1,4,8,8,16], i8[16,{depth},3,3,16]{_WEIGHTS}, {_TAIL}",
        )
        for depth in (1, 3)
    ),
    _scaled(
        "DEPTHWISE_CONV2D",
        "i8, 3x3",
        "i32[1,6,6,16]",
        f"depthwise_conv2d %a: i8@, i8[3,3,16,1]{_WEIGHTS}, {_TAIL}",
    ),
    *(
        _scaled(
            "TRANSPOSE_CONV2D",
            f"i8, 4x4, stride {step}",
            f"i32[1,{7 * step + 4},{7 * step + 4},16]",
            f"transpose_conv2d %a: i8@, i8[16,4,4,16]{_WEIGHTS}, {_TAIL} "
            f"{{stride = [{step}, {step}]}}",
        )
        for step in (2, 4)
    ),
    *(
        _scaled(
            "MATMUL",
            f"two {t}[1,16,16]",
            f"{sums}[1,16,16]",
            f"matmul %a: {t}[1,16,16], %b: {t}[1,16,16], {t}(0), {t}(0)",
            t,
        )
        for t, sums in [("i8", "i32"), ("i16", "i48")]
    ),
    Case(
        "RESIZE",
        "i8, nearest, x2",
        "%y: i8[1,16,16,16] = resize %a: i8@, shape(4,2,4,2), shape(-1,-1), shape(1,1)",
    ),
    _scaled(
        "RESIZE",
        "i8, bilinear, x2",
        "i32[1,16,16,16]",
        "resize %a: i8@, shape(4,2,4,2), shape(-1,-1), shape(1,1) {mode = bilinear}",
    ),
    Case(
        "COND_IF",
        "ABS or CLZ of i32",
        f"%y: i32@ = cond_if %c: bool[], i32[](0), %a: i32@ {_CHOICE}"
        + _branch("t", "%r: i32@ = abs %p")
        + _branch("e", "%r: i32@ = clz %p"),
    ),
    *(
        Case(
            "WHILE_LOOP",
            label,
            f"%n: i32[], %y: i32@ = while_loop {start}, %a: i32@ "
            '{cond_graph = "c", body_graph = "b"}\noutput %y'
            + _branch("c", "%r: bool[] = greater %i, i32[](0)")
            + _branch("b", "%j: i32[] = sub %i, i32[](1)\n%r: i32@ = clz %p", "%j, %r"),
        )
        for label, start in [("4 turns of CLZ", "i32[](4)"), ("turns from an input", "%k: i32[]")]
    ),
    *(Case(it, "i8", _STATE) for it in ("VARIABLE", "VARIABLE_READ", "VARIABLE_WRITE")),
]
