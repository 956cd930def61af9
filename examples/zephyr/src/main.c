/* Zephyr has started the driver by the time that this runs. */
#include "model.h"

#include <ethosu_driver.h>
#include <stdio.h>

/* npu.ld puts these in memory that the NPU can write. An Ethos-U65 uses the second too. */
__attribute__((section("npu_scratch"))) static model_scratch_t scratch;
__attribute__((section("npu_scratch"))) static model_fast_scratch_t fast_scratch;

int main(void)
{
    struct ethosu_driver *driver = ethosu_reserve_driver();

    printf("self-test %d on the %s\n", model_self_test(driver, &scratch, &fast_scratch), MODEL_NPU);
    ethosu_release_driver(driver);
    return 0;
}
