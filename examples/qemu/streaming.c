/* A product in miniature: it tests its board, runs the model that it was built with, and then
 * takes two updates, of which one was damaged on its way. */
#include "kws.h"
#include "kws_image.h"

#include <ethosu_driver.h>
#include <stdio.h>

enum { frames = 6 };

static void record(int time, float *features)
{
    for (int i = 0; i < KWS_INPUT_FRAME_ELEMENTS; i++)
    {
        features[i] = 0.3f * (float)((7 * time + 5 * i) % 11) - 1.5f;
    }
}

static int run_built_in(struct ethosu_driver *driver)
{
    static kws_scratch_t scratch;
    float features[KWS_INPUT_FRAME_ELEMENTS], scores[KWS_OUTPUT_SCORES_ELEMENTS];

    int status = kws_self_test(driver, &scratch, NULL);
    printf("self-test %d\n", status);
    kws_reset(&scratch);
    for (int time = 0; time < frames && status == TOSA_U55_OK; time++)
    {
        record(time, features);
        kws_quantize_input_frame(&scratch, features);
        status = kws_invoke(driver, &scratch, NULL);
        kws_dequantize_output_scores(&scratch, scores);
        printf("built-in %g %g\n", (double)scores[0], (double)scores[1]);
    }
    return status;
}

static int run_updates(struct ethosu_driver *driver)
{
    /* Two slots of "flash", and room for a model that has grown. */
    static uint8_t slots[2][8192] __attribute__((aligned(KWS_IMAGE_ALIGNMENT)));
    static uint8_t scratch[4 * KWS_IMAGE_SCRATCH_SIZE] __attribute__((aligned(KWS_IMAGE_ALIGNMENT)));
    float features[KWS_IMAGE_INPUT_FRAME_ELEMENTS], scores[KWS_IMAGE_OUTPUT_SCORES_ELEMENTS];
    kws_image_t image = {0};

    for (int slot = 0; slot < 2; slot++)
    {
        FILE *file = fopen("retrained.bin", "rb");
        if (!file)
        {
            return TOSA_U55_CALL_FAILED;
        }
        const size_t size = fread(slots[slot], 1, sizeof slots[slot], file);
        fclose(file);
        slots[slot][size / 2] ^= (uint8_t)slot;
        /* A refusal leaves the last good image in use. */
        printf("load %d\n", kws_image_load(&image, slots[slot], size, scratch, sizeof scratch, NULL, 0));
    }

    int status = kws_image_self_test(driver, &image);
    printf("self-test %d\n", status);
    for (int time = 0; time < frames && status == TOSA_U55_OK; time++)
    {
        record(time, features);
        kws_image_quantize(&image, KWS_IMAGE_INPUT_FRAME_INDEX, features);
        status = kws_image_invoke(driver, &image);
        kws_image_dequantize(&image, KWS_IMAGE_OUTPUT_SCORES_INDEX, scores);
        printf("updated %g %g\n", (double)scores[0], (double)scores[1]);
    }
    return status;
}

int main(void)
{
    struct ethosu_driver *driver = ethosu_reserve_driver();
    const int failed = run_built_in(driver) != TOSA_U55_OK || run_updates(driver) != TOSA_U55_OK;

    ethosu_release_driver(driver);
    return failed;
}
