typedef int16_t __attribute__((may_alias)) cpu_i16;

typedef uint16_t __attribute__((may_alias)) cpu_u16;

typedef int32_t __attribute__((may_alias)) cpu_i32;

typedef int64_t __attribute__((may_alias)) cpu_i64;

typedef float __attribute__((may_alias)) cpu_f32;

/* Wraps on overflow. */
static inline int32_t cpu_add_i32(int32_t a, int32_t b)
{
    return (int32_t)((uint32_t)a + (uint32_t)b);
}

/* Wraps on overflow. */
static inline int32_t cpu_sub_i32(int32_t a, int32_t b)
{
    return (int32_t)((uint32_t)a - (uint32_t)b);
}

/* Wraps on overflow. */
static inline int32_t cpu_mul_i32(int32_t a, int32_t b)
{
    return (int32_t)((uint32_t)a * (uint32_t)b);
}

static inline int32_t cpu_div_i32(int32_t a, int32_t b)
{
    return b == 0 || (a == INT32_MIN && b == -1) ? 0 : a / b;
}

static inline int32_t cpu_abs_i32(int32_t value)
{
    return value < 0 ? (int32_t)(0u - (uint32_t)value) : value;
}

/* Wraps on overflow. */
static inline int64_t cpu_add_i64(int64_t a, int64_t b)
{
    return (int64_t)((uint64_t)a + (uint64_t)b);
}

/* Wraps on overflow. */
static inline int64_t cpu_mul_i64(int64_t a, int64_t b)
{
    return (int64_t)((uint64_t)a * (uint64_t)b);
}

/* The upper half of the product. */
static inline int32_t cpu_mul_high(int32_t a, int32_t b)
{
    return (int32_t)(((int64_t)a * b) >> 32);
}

/* a * b / 2^31, with a half rounded up. b is not negative. */
static inline int32_t cpu_mul_fraction(int32_t a, int32_t b)
{
    return (int32_t)(((int64_t)a * b + 0x40000000) >> 31);
}

static inline int32_t cpu_min_i32(int32_t a, int32_t b)
{
    return a < b ? a : b;
}

static inline int32_t cpu_max_i32(int32_t a, int32_t b)
{
    return a > b ? a : b;
}

static inline int32_t cpu_clamp_i32(int32_t value, int32_t least, int32_t greatest)
{
    const int32_t raised = value < least ? least : value;
    return raised > greatest ? greatest : raised;
}

static inline int64_t cpu_clamp_i64(int64_t value, int64_t least, int64_t greatest)
{
    const int64_t raised = value < least ? least : value;
    return raised > greatest ? greatest : raised;
}

static inline int32_t cpu_shift_left(int32_t value, int32_t amount)
{
    return (int32_t)((uint32_t)value << (amount & 31));
}

static inline int32_t cpu_shift_right(int32_t value, int32_t amount)
{
    return (int32_t)((uint32_t)value >> (amount & 31));
}

static inline int32_t cpu_shift_right_signed(int32_t value, int32_t amount)
{
    return value >> (amount & 31);
}

/* Divides by a power of two, and rounds a half up. */
static inline int32_t cpu_round_shift_i32(int32_t value, int32_t amount)
{
    amount &= 31;
    return amount == 0 ? value : (value >> amount) + ((value >> (amount - 1)) & 1);
}

/* Divides by a power of two, and rounds a half up. */
static inline int64_t cpu_round_shift_i64(int64_t value, int32_t amount)
{
    amount &= 63;
    if (amount == 0) {
        return value;
    }
    const int64_t doubled = value >> (amount - 1);
    return doubled - (doubled >> 1);
}

static inline int32_t cpu_leading_zeros(int32_t value)
{
    return value == 0 ? 32 : __builtin_clz((uint32_t)value);
}

/* The low `count` bits in the opposite order. */
static inline int32_t cpu_reverse_bits(int32_t value, int32_t count)
{
    uint32_t bits = __builtin_bswap32((uint32_t)value);
    bits = (bits >> 4 & 0x0f0f0f0fu) | (bits & 0x0f0f0f0fu) << 4;
    bits = (bits >> 2 & 0x33333333u) | (bits & 0x33333333u) << 2;
    bits = (bits >> 1 & 0x55555555u) | (bits & 0x55555555u) << 1;
    return (int32_t)(bits >> 1 >> (31 - count));
}

static inline bool cpu_is_nan(float value)
{
    return isnan(value);
}

static inline float cpu_min_or_nan(float a, float b)
{
    return a < b || isnan(a) ? a : b;
}

static inline float cpu_max_or_nan(float a, float b)
{
    return a >= b || isnan(a) ? a : b;
}

static inline float cpu_min_number(float a, float b)
{
    return a < b || isnan(b) ? a : b;
}

static inline float cpu_max_number(float a, float b)
{
    return a >= b || isnan(b) ? a : b;
}

/* NaN gives 0. */
static inline int32_t cpu_saturate_i32(float value)
{
    if (fabsf(value) < 2147483648.0f) {
        return (int32_t)value;
    }
    return value > 0.0f ? INT32_MAX : value < 0.0f ? INT32_MIN : 0;
}

/* NaN gives 0. */
static inline int64_t cpu_saturate_i64(float value)
{
    if (fabsf(value) < 9223372036854775808.0f) {
        return (int64_t)value;
    }
    return value > 0.0f ? INT64_MAX : value < 0.0f ? INT64_MIN : 0;
}

/* real / scale, rounded with ties away from zero, and held between two bounds. NaN gives 0. */
static inline int32_t cpu_quantize(float real, float scale, int32_t least, int32_t most)
{
    const float halves = real / (0.5f * scale);
    if (halves > (float)(2 * least) && halves < (float)(2 * most)) {
        const int32_t whole = (int32_t)halves;
        return (whole + (whole > 0)) >> 1;
    }
    return halves > 0.0f ? most : halves < 0.0f ? least : 0;
}

/* A float that rounds to bfloat16 as `value` itself does. */
static inline float cpu_odd_float(int32_t value)
{
    const bool is_exact = value > -0x1000000 && value < 0x1000000;
    return (float)(is_exact ? value : (value | ((value & 0xff) + 0xff)) & ~0xff);
}

static inline float cpu_from_bits(uint32_t bits)
{
    const union { uint32_t bits; float value; } both = {bits};
    return both.value;
}

static inline uint32_t cpu_to_bits(float value)
{
    const union { float value; uint32_t bits; } both = {value};
    return both.bits;
}

static inline int32_t cpu_bits_of_float(float value)
{
    return (int32_t)cpu_to_bits(value);
}

static inline float cpu_float_of_bits(int32_t bits)
{
    return cpu_from_bits((uint32_t)bits);
}

static inline float cpu_unpack_bf16(int32_t bits)
{
    return cpu_from_bits((uint32_t)bits << 16);
}

/* The first bit pattern that is no finite number. E4M3 has no infinity, and one NaN. */
static inline uint32_t cpu_float_limit(int exponent_bits, int fraction_bits)
{
    return exponent_bits == 4 ? 0x7fu : ((1u << exponent_bits) - 1u) << fraction_bits;
}

/* The value of a float16 or float8. */
static inline float cpu_unpack_float(int32_t bits, int exponent_bits, int fraction_bits)
{
    const int width = exponent_bits + fraction_bits;
    const uint32_t rebias = 128u - (1u << (exponent_bits - 1));
    const uint32_t magnitude = (uint32_t)bits & ((1u << width) - 1u);
    uint32_t word = (magnitude << (23 - fraction_bits)) + (rebias << 23);
    if (magnitude < 1u << fraction_bits) {
        const float step = cpu_from_bits((rebias + 1u - (uint32_t)fraction_bits) << 23);
        word = cpu_to_bits((float)magnitude * step);
    } else if (magnitude >= cpu_float_limit(exponent_bits, fraction_bits)) {
        word |= 0x7f800000u;
    }
    return cpu_from_bits(word | (uint32_t)bits >> width << 31);
}

/* The nearest float16, bfloat16 or float8, with ties to even. */
static inline int32_t cpu_pack_float(float value, int exponent_bits, int fraction_bits)
{
    const int width = exponent_bits + fraction_bits, dropped = 23 - fraction_bits;
    const uint32_t rebias = 128u - (1u << (exponent_bits - 1));
    const uint32_t word = cpu_to_bits(value) & 0x7fffffffu;
    uint32_t magnitude;
    if (word > 0x7f800000u) {
        magnitude = (1u << width) - 1u;
    } else if (word < (rebias + 1u) << 23) {
        /* The last bit of this sum is worth the least subnormal. */
        const uint32_t anchor = (rebias + 1u + (uint32_t)dropped) << 23;
        magnitude = cpu_to_bits(cpu_from_bits(word) + cpu_from_bits(anchor)) - anchor;
    } else {
        const uint32_t half = (1u << (dropped - 1)) - 1u + ((word >> dropped) & 1u);
        const uint32_t nearest = (word - (rebias << 23) + half) >> dropped;
        const uint32_t limit = cpu_float_limit(exponent_bits, fraction_bits);
        magnitude = nearest < limit ? nearest : limit;
    }
    return (int32_t)(magnitude | cpu_to_bits(value) >> 31 << width);
}

/* a * b + c of float16s, rounded once: an inexact sum is made odd, so that it is no false tie. */
static inline int32_t cpu_mul_add_half(int32_t a, int32_t b, int32_t c)
{
    const float product = cpu_unpack_float(a, 5, 10) * cpu_unpack_float(b, 5, 10);
    const float base = cpu_unpack_float(c, 5, 10), sum = base + product, taken = sum - base;
    const float lost = ((base - (sum - taken)) + (product - taken)) * sum;
    const uint32_t bits = (cpu_to_bits(sum) - (lost < 0.0f)) | (fabsf(lost) > 0.0f);
    return cpu_pack_float(cpu_from_bits(bits), 5, 10);
}
