/* Prints what the NPU would be given, one record a line. */
#include "ethosu_driver.h"

#include <stdio.h>

static void record(const char *what, uintptr_t address, size_t size)
{
    printf("%s %ju %zu x", what, (uintmax_t)address, size);
    for (size_t i = 0; i < size; i++)
    {
        printf("%02x", ((const uint8_t *)address)[i]);
    }
    printf("\n");
}

int ethosu_invoke_v3(struct ethosu_driver *driver,
                     const void *payload,
                     const int payload_size,
                     uint64_t *const bases,
                     const size_t *sizes,
                     const int regions,
                     void *user_arg)
{
    (void)user_arg;
    record("commands", (uintptr_t)payload, (size_t)payload_size);
    for (int region = 0; region < regions; region++)
    {
        record("region", (uintptr_t)bases[region], sizes[region]);
    }
    fflush(stdout);
    return driver->status;
}
