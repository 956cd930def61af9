/* Runs a generated model on the RUNS frames of inputs.bin, and writes its outputs to outputs.bin. */
#include "model.h"

#include <ethosu_driver.h>
#include <stdio.h>
#include <string.h>

static model_scratch_t scratch;
static model_fast_scratch_t fast_scratch;

int main(void)
{
    struct ethosu_driver *driver = ethosu_reserve_driver();
    FILE *inputs = fopen("inputs.bin", "rb"), *outputs = fopen("outputs.bin", "wb");
    char *bytes = (char *)&scratch;

    memset(&scratch, 0xa5, sizeof scratch);
#if MODEL_VARIABLE_COUNT
    model_reset(&scratch);
#endif
    for (int run = 0; run < RUNS; run++)
    {
        for (size_t i = 0; i < MODEL_INPUT_COUNT; i++)
        {
            const size_t size = model_inputs[i].size;
            if (fread(bytes + model_inputs[i].offset, 1, size, inputs) != size)
            {
                return 1;
            }
        }
        const int status = model_invoke(driver, &scratch, &fast_scratch);
        if (status != 0)
        {
            fprintf(stderr, "model_invoke returned %d\n", status);
            return 1;
        }
        for (size_t i = 0; i < MODEL_OUTPUT_COUNT; i++)
        {
            fwrite(bytes + model_outputs[i].offset, model_outputs[i].size, 1, outputs);
        }
    }
    return fclose(outputs);
}
