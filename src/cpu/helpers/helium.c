/* Kept from knowing the sum, GCC lets the load or store before it do the addition. */
#define cpu_advance(pointer, count) __asm__("" : "=r"(pointer) : "0"(pointer + (count)))

/* The same for elements that are narrower than their lanes, which only low registers can reach. */
#define cpu_advance_low(pointer, count) __asm__("" : "=l"(pointer) : "0"(pointer + (count)))

static inline uint32x4_t cpu_offsets_x4(int32_t stride)
{
    const uint32x4_t lanes = {0, 1, 2, 3};
    return lanes * (uint32_t)stride;
}

static inline uint16x8_t cpu_offsets_x8(uint16_t stride)
{
    const uint16x8_t lanes = {0, 1, 2, 3, 4, 5, 6, 7};
    return lanes * stride;
}

/* Whether FPSCR has any of `flags`, which say that a vector lost a subnormal or saturated. */
static inline bool cpu_has_alarm(uint32_t flags)
{
    uint32_t status;
    __asm__ volatile("vmrs %0, fpscr" : "=r"(status) : : "memory");
    return __builtin_expect((status & flags) != 0, 0);
}

static inline void cpu_clear_alarms(uint32_t flags)
{
    uint32_t status;
    __asm__ volatile("vmrs %0, fpscr" : "=r"(status));
    __asm__ volatile("vmsr fpscr, %0" : : "r"(status & ~flags) : "memory");
}

/* An operand of a comparison. Knowing it, Clang may turn to "less", which holds for a NaN. */
static inline float32x4_t cpu_hidden(float32x4_t value)
{
#ifdef __clang__
    __asm__ volatile("" : "+w"(value));
#endif
    return value;
}

static inline mve_pred16_t cpu_is_nan_x4(float32x4_t value)
{
    return vcmpneq_f32(value, cpu_hidden(value));
}

/* GCC moves the predicate of an intrinsic through a core register, which takes three more steps. */
static inline float32x4_t cpu_if_gt(float32x4_t x, float32x4_t y, float32x4_t then, float32x4_t other)
{
#ifdef __clang__
    return vpselq_f32(then, other, vcmpgtq_f32(cpu_hidden(x), cpu_hidden(y)));
#else
    __asm__("vcmp.f32 gt, %q1, %q2\n\tvpsel %q0, %q3, %q4"
        : "=w"(then) : "w"(x), "w"(y), "w"(then), "w"(other) : "p0");
    return then;
#endif
}

static inline float32x4_t cpu_if_ge(float32x4_t x, float32x4_t y, float32x4_t then, float32x4_t other)
{
#ifdef __clang__
    return vpselq_f32(then, other, vcmpgeq_f32(cpu_hidden(x), cpu_hidden(y)));
#else
    __asm__("vcmp.f32 ge, %q1, %q2\n\tvpsel %q0, %q3, %q4"
        : "=w"(then) : "w"(x), "w"(y), "w"(then), "w"(other) : "p0");
    return then;
#endif
}

static inline float32x4_t cpu_if_ne(float32x4_t x, float32x4_t y, float32x4_t then, float32x4_t other)
{
#ifdef __clang__
    return vpselq_f32(then, other, vcmpneq_f32(cpu_hidden(x), cpu_hidden(y)));
#else
    __asm__("vcmp.f32 ne, %q1, %q2\n\tvpsel %q0, %q3, %q4"
        : "=w"(then) : "w"(x), "w"(y), "w"(then), "w"(other) : "p0");
    return then;
#endif
}

static inline float32x4_t cpu_at_most_x4(float32x4_t value, float32x4_t number)
{
    return cpu_if_ge(value, number, number, value);
}

static inline float32x4_t cpu_at_least_x4(float32x4_t value, float32x4_t number)
{
    return cpu_if_gt(number, value, number, value);
}

static inline float32x4_t cpu_min_or_nan_x4(float32x4_t a, float32x4_t b)
{
    return cpu_if_ne(b, b, b, cpu_at_most_x4(a, b));
}

static inline float32x4_t cpu_max_or_nan_x4(float32x4_t a, float32x4_t b)
{
    return cpu_if_ne(b, b, b, cpu_at_least_x4(a, b));
}

static inline float32x4_t cpu_min_number_x4(float32x4_t a, float32x4_t b)
{
    return cpu_if_ne(a, a, b, cpu_at_most_x4(a, b));
}

static inline float32x4_t cpu_max_number_x4(float32x4_t a, float32x4_t b)
{
    return cpu_if_ne(a, a, b, cpu_at_least_x4(a, b));
}

/* The sum of the two halves of a product, each shifted left, or right with rounding. */
static inline int32x4_t cpu_shifted_product_x4(int32x4_t a, int32x4_t b, int32x4_t high, int32x4_t low)
{
    const uint32x4_t lower = vrshlq_u32(vreinterpretq_u32_s32(vmulq_s32(a, b)), low);
    return vaddq_s32(vrshlq_s32(vmulhq_s32(a, b), high), vreinterpretq_s32_u32(lower));
}

/* The upper half of each lane is junk. Binutils 2.40 encodes this with any register but q0 wrongly. */
static inline int32x4_t cpu_pack_half_x4(float32x4_t value)
{
    register float32x4_t lanes __asm__("q0") = value;
    __asm__("vcvtb.f16.f32 q0, q0" : "+w"(lanes));
    return vreinterpretq_s32_f32(lanes);
}

static inline float32x4_t cpu_unpack_half_x4(int32x4_t bits)
{
    register float32x4_t lanes __asm__("q0") = vreinterpretq_f32_s32(bits);
    __asm__("vcvtb.f32.f16 q0, q0" : "+w"(lanes));
    return lanes;
}

/* GCC would copy the sum for each change of type. */
static inline int16x8_t cpu_mul_add_half_x8(int16x8_t a, int16x8_t b, int16x8_t c)
{
#ifdef __clang__
    return (int16x8_t)vfmaq_f16((float16x8_t)c, (float16x8_t)a, (float16x8_t)b);
#else
    __asm__("vfma.f16 %q0, %q1, %q2" : "+w"(c) : "w"(a), "w"(b));
    return c;
#endif
}

/* Keeps a sum that turns NaN if a value is one. */
static inline float32x4_t cpu_probed(float32x4_t *sum, float32x4_t value)
{
    *sum = vaddq_f32(*sum, value);
    return value;
}

/* One lane after the other. GCC would move each through a core register. */
static inline float cpu_add_lanes(float sum, float32x4_t terms)
{
    register float32x4_t lanes __asm__("q1") = terms;
    __asm__("vadd.f32 %0, %0, s4\n\tvadd.f32 %0, %0, s5\n\tvadd.f32 %0, %0, s6\n\tvadd.f32 %0, %0, s7"
        : "+&t"(sum) : "w"(lanes));
    return sum;
}

/* Helium cannot divide, but its lanes are the scalar unit's registers. */
static inline float32x4_t cpu_divide_x4(float32x4_t a, float32x4_t b)
{
    register float32x4_t above __asm__("q0") = a, below __asm__("q1") = b;
    __asm__("vdiv.f32 s0, s0, s4\n\tvdiv.f32 s1, s1, s5\n\tvdiv.f32 s2, s2, s6\n\tvdiv.f32 s3, s3, s7"
        : "+w"(above) : "w"(below));
    return above;
}

/* real / scale, held between two bounds, or 0 for a NaN. The scale is between 1e-20 and 1e20. Two
 * fused steps correct a product with the reciprocal to the quotient as a division rounds it. */
static inline float32x4_t cpu_steps_x4(float32x4_t real, float scale, int32_t least, int32_t most)
{
    const float32x4_t number = cpu_if_ne(real, real, vdupq_n_f32(0.0f), real);
    const float32x4_t raised = vmaxnmq_f32(number, vdupq_n_f32((float)least * scale));
    const float32x4_t held = vminnmq_f32(raised, vdupq_n_f32((float)most * scale));
    const float32x4_t estimate = vmulq_n_f32(held, 1.0f / scale);
    return vfmaq_n_f32(estimate, vfmaq_n_f32(held, estimate, -scale), 1.0f / scale);
}

static inline void cpu_copy(void *to, const void *from, uint32_t size)
{
    __asm__ volatile(
        "dlstp.8 lr, %2\n1:\tvldrb.8 q0, [%1], #16\n\tvstrb.8 q0, [%0], #16\n\tletp lr, 1b"
        : "+r"(to), "+r"(from) : "r"(size) : "q0", "lr", "memory");
}

static inline void cpu_fill(void *to, int byte, uint32_t size)
{
    __asm__ volatile(
        "vdup.8 q0, %1\n\tdlstp.8 lr, %2\n1:\tvstrb.8 q0, [%0], #16\n\tletp lr, 1b"
        : "+r"(to) : "r"(byte), "r"(size) : "q0", "lr", "memory");
}
