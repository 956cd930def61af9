/* Plays the file `trials` and writes `outcomes`. `kernels.c` defines `dispatch`.
 *
 * Numbers are 32-bit words. A trial is: the kernel, its counts of operands and of results, the
 * operand to replace or -1, each tensor's size, and each operand's bytes. An outcome is: whether
 * it succeeded, the instructions and stack that it took, and each result's bytes. */
#include <stdio.h>
#include <stdlib.h>

#include "kernels.c"

#ifdef __arm__
#define REGISTER(address) (*(volatile uint32_t *)(address))
#define PAINT 0xdeadbeefu
#define PAINTED_WORDS 1024

extern void _start(void);

static void reset(void)
{
    REGISTER(0xe000ed88) |= 0xfu << 20; /* The FPU. */
    REGISTER(0xe000e014) = 0xffffff;    /* SysTick, on the processor's clock. */
    REGISTER(0xe000e010) = 5;
    _start();
}

static void fault(void)
{
    _Exit(3);
}

__attribute__((section(".vectors"), used))
void (*const vectors[])(void) = {(void (*)(void))0x20080000, reset, fault, fault};

static void measure(int32_t kernel, void **tensors, uint32_t *outcome)
{
    volatile uint32_t *top;
    __asm__("mov %0, sp" : "=r"(top));
    for (int word = 1; word <= PAINTED_WORDS; word++) {
        top[-word] = PAINT;
    }
    const uint32_t before = REGISTER(0xe000e018);
    outcome[0] = dispatch(kernel, tensors);
    const uint32_t ticks = (before - REGISTER(0xe000e018)) & 0xffffff;
    /* Under `-icount shift=5` an instruction takes 32 ns, and a tick 31.25. */
    outcome[1] = ticks * 125 / 128;
    int used = PAINTED_WORDS;
    while (used > 0 && top[-used] == PAINT) {
        used--;
    }
    outcome[2] = 4 * (uint32_t)used;
}
#else
static void measure(int32_t kernel, void **tensors, uint32_t *outcome)
{
    outcome[0] = dispatch(kernel, tensors);
}
#endif

int main(void)
{
    FILE *trials = fopen("trials", "rb"), *outcomes = fopen("outcomes", "wb");
    int32_t head[4];
    while (fread(head, sizeof head, 1, trials)) {
        const int32_t operands = head[1], count = operands + head[2], replaced = head[3];
        uint32_t sizes[8], outcome[3] = {0};
        void *own[8], *tensors[8];
        if (!fread(sizes, 4, (size_t)count, trials)) {
            return 1;
        }
        /* Each has its own block, so that the sanitizer sees a step outside it. */
        for (int32_t i = 0; i < count; i++) {
            tensors[i] = own[i] = memset(malloc(sizes[i]), 0xa5, sizes[i]);
            if (i < operands && !fread(own[i], sizes[i], 1, trials)) {
                return 1;
            }
        }
        if (replaced >= 0) {
            tensors[operands] = tensors[replaced];
        }
        measure(head[0], tensors, outcome);
        fwrite(outcome, sizeof outcome, 1, outcomes);
        for (int32_t i = operands; i < count; i++) {
            fwrite(tensors[i], sizes[i], 1, outcomes);
        }
        for (int32_t i = 0; i < count; i++) {
            free(own[i]);
        }
    }
    return fclose(trials) || fclose(outcomes);
}
