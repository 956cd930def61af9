/* The application's side of the CMake and Make examples. */
#include "model.h"

#include <string.h>

/* Must lie in memory that the NPU can write. */
static model_scratch_t scratch;

/* Sets each label to 0 or 1. `driver` comes from ethosu_reserve_driver(). */
int classify(struct ethosu_driver *driver,
             const int8_t image[MODEL_INPUT_0_SIZE],
             int8_t labels[MODEL_OUTPUT_0_SIZE])
{
    memcpy(model_input_0(&scratch), image, MODEL_INPUT_0_SIZE);
    const int status = model_invoke(driver, &scratch, NULL);
    if (status == 0)
    {
        memcpy(labels, model_output_0(&scratch), MODEL_OUTPUT_0_SIZE);
    }
    return status;
}
