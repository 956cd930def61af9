/* A stand-in for the Ethos-U core driver, with the one function that we call. */
#ifndef ETHOSU_DRIVER_H
#define ETHOSU_DRIVER_H

#include <stddef.h>
#include <stdint.h>

#define ETHOSU_DRIVER_VERSION_MAJOR 1

struct ethosu_driver
{
    int status; /* what an invocation returns */
};

#ifdef __cplusplus
extern "C"
#endif
int ethosu_invoke_v3(struct ethosu_driver *driver,
                     const void *payload,
                     const int payload_size,
                     uint64_t *const bases,
                     const size_t *sizes,
                     const int regions,
                     void *user_arg);

#endif
