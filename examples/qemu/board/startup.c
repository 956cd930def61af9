/* Starts newlib's semihosting runtime on the Cortex-M55 of QEMU's mps3-an547. */
#include <stdint.h>
#include <stdlib.h>

void _start(void);

static void reset(void)
{
    volatile uint32_t *const cpacr = (volatile uint32_t *)0xe000ed88u;

    *cpacr |= 0xfu << 20; /* turns floats and vectors on */
    __asm__ volatile("dsb\n\tisb" ::: "memory");
    _start();
}

static void fault(void)
{
    _Exit(99);
}

__attribute__((section(".vectors"))) const struct
{
    uintptr_t stack;
    void (*handlers[3])(void);
} vectors = {0x20080000u, {reset, fault, fault}};
