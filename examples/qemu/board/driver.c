/* A driver for a board without an NPU. It puts each call in a file on the host, and has the host's
 * shell run $NPU on that: the simulator in examples/npu, with the NPU's name. */
#include "ethosu_driver.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct ethosu_driver
{
    int reserved;
    /* The job. Like the real driver, this one keeps the caller's arrays. */
    const void *payload;
    int payload_size, regions, polls;
    const uint64_t *bases;
    const size_t *sizes;
};

static int run_on_host(const char *command)
{
#ifdef __arm__
    const uintptr_t arguments[] = {(uintptr_t)command, strlen(command)};
    register int operation __asm__("r0") = 0x12; /* semihosting's SYS_SYSTEM */
    register const void *block __asm__("r1") = arguments;
    __asm__ volatile("bkpt 0xab" : "+r"(operation) : "r"(block) : "memory");
    return operation;
#else
    return system(command);
#endif
}

static void put(FILE *file, const void *bytes, size_t size)
{
    const uint32_t word = (uint32_t)size;
    fwrite(&word, sizeof word, 1, file);
    if (size)
    {
        fwrite(bytes, 1, size, file);
    }
}

__attribute__((weak)) uint64_t ethosu_address_remap(uint64_t address, int region)
{
    (void)region;
    return address;
}

__attribute__((weak)) void ethosu_inference_begin(struct ethosu_driver *driver, void *user_arg)
{
    (void)driver;
    (void)user_arg;
}

static int play(const void *payload, int payload_size, const uint64_t *bases, const size_t *sizes,
    int regions)
{
    void *memory[3] = {NULL, NULL, NULL};
    FILE *file = fopen("call.bin", "wb");

    assert(file && (uintptr_t)payload % 16 == 0);
    put(file, payload, (size_t)payload_size);
    for (int region = 0; region < 3; region++)
    {
        if (region < regions)
        {
            /* The real driver has each region invalidated, so it must be whole cache lines. */
            assert(bases[region] % 32 == 0 && sizes[region] % 32 == 0);
            memory[region] = (void *)(uintptr_t)ethosu_address_remap(bases[region], region);
        }
        put(file, memory[region], region < regions ? sizes[region] : 0);
    }
    if (fclose(file) != 0 || run_on_host("$NPU call.bin") != 0 || !(file = fopen("call.bin", "rb")))
    {
        return -1;
    }
    const size_t read = fread(memory[1], 1, sizes[1], file);
    fclose(file);
    return read == sizes[1] ? 0 : -1;
}

int ethosu_invoke_async(struct ethosu_driver *driver, const void *payload, int payload_size,
    uint64_t *bases, const size_t *sizes, int regions, void *user_arg)
{
    const struct ethosu_driver busy = {1, payload, payload_size, regions, 0, bases, sizes};

    assert(driver->reserved && !driver->payload);
    *driver = busy;
    ethosu_inference_begin(driver, user_arg);
    return 0;
}

/* A job ends at its third poll. */
int ethosu_wait(struct ethosu_driver *driver, bool block)
{
    const void *const payload = driver->payload;

    if (!payload)
    {
        return -2;
    }
    if (!block && ++driver->polls < 3)
    {
        return 1;
    }
    driver->payload = NULL;
    return play(payload, driver->payload_size, driver->bases, driver->sizes, driver->regions);
}

int ethosu_invoke_v3(struct ethosu_driver *driver, const void *payload, int payload_size,
    uint64_t *bases, const size_t *sizes, int regions, void *user_arg)
{
    ethosu_invoke_async(driver, payload, payload_size, bases, sizes, regions, user_arg);
    return ethosu_wait(driver, true);
}

struct ethosu_driver *ethosu_reserve_driver(void)
{
    static struct ethosu_driver only;

    assert(!only.reserved); /* where the real driver would wait for ever */
    only.reserved = 1;
    return &only;
}

void ethosu_release_driver(struct ethosu_driver *driver)
{
    driver->reserved = 0;
}
