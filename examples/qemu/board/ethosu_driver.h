/* As much of the Ethos-U core driver's interface as the examples use. */
#ifndef ETHOSU_DRIVER_H
#define ETHOSU_DRIVER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

struct ethosu_driver;

struct ethosu_driver *ethosu_reserve_driver(void);
void ethosu_release_driver(struct ethosu_driver *driver);
int ethosu_invoke_v3(struct ethosu_driver *driver, const void *payload, int payload_size,
    uint64_t *bases, const size_t *sizes, int regions, void *user_arg);
int ethosu_invoke_async(struct ethosu_driver *driver, const void *payload, int payload_size,
    uint64_t *bases, const size_t *sizes, int regions, void *user_arg);
int ethosu_wait(struct ethosu_driver *driver, bool block);

/* Called as each job starts. The weak default does nothing. */
void ethosu_inference_begin(struct ethosu_driver *driver, void *user_arg);

/* Where the NPU finds what the CPU has at this address. The weak default is the same address. */
uint64_t ethosu_address_remap(uint64_t address, int region);

#ifdef __cplusplus
}
#endif

#endif
