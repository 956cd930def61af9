/* Zephyr has started the driver by the time that this runs. */
#include "model.h"

#include <ethosu_driver.h>
#include <stdio.h>

/* Must lie in memory that the NPU can write. */
static model_scratch_t scratch;

int main(void)
{
    struct ethosu_driver *driver = ethosu_reserve_driver();

    printf("self-test %d on the %s\n", model_self_test(driver, &scratch, NULL), MODEL_NPU);
    ethosu_release_driver(driver);
    return 0;
}
