/* Runs a model that divides its state by its input, after each thing that can happen to its scratch
 * memory. With -DIMAGE it runs model.bin. */
#include "other.h"

#include <ethosu_driver.h>
#include <stdio.h>
#include <string.h>

static struct ethosu_driver *npu;
static uint8_t memory[512] __attribute__((aligned(32)));

#ifdef IMAGE
#include "model_image.h"
static uint8_t flash[4096] __attribute__((aligned(32)));
static model_image_t image;
#define STATE_SIZE image.state_size
#define PORT(kind) model_image_##kind(&image, 0).offset
#define RESET() model_image_reset(&image)
#define INVOKE() model_image_invoke(npu, &image)
#else
#include "model.h"
#define STATE_SIZE MODEL_STATE_SIZE
#define PORT(kind) model_##kind##s[0].offset
#define RESET() model_reset((model_scratch_t *)(void *)memory)
#define INVOKE() model_invoke(npu, (model_scratch_t *)(void *)memory, NULL)
#endif

static void divide(const char *label, int32_t divisor)
{
    int32_t quotient;

    memcpy(memory + PORT(input), &divisor, 4);
    const int status = INVOKE();
    memcpy(&quotient, memory + PORT(output), 4);
    printf("%s %d\n", label, status ? status : (int)quotient);
}

static void run_other_model(size_t offset)
{
    other_scratch_t *const scratch = (other_scratch_t *)(void *)(memory + offset);

    other_input_0(scratch)[0] = other_input_0(scratch)[1] = -1.5f;
    other_invoke(NULL, scratch, NULL);
}

int main(void)
{
    uint8_t saved[sizeof memory];

    npu = ethosu_reserve_driver();
#ifdef IMAGE
    const size_t size = fread(flash, 1, sizeof flash, fopen("model.bin", "rb"));
    model_image_load(&image, flash, size, memory, sizeof memory, NULL, 0);
#endif
    divide("fresh", 2);
    run_other_model(STATE_SIZE);
    divide("shared", 2);
    memcpy(saved, memory, STATE_SIZE);
    memset(memory, 0xa5, sizeof memory);
    memcpy(memory, saved, STATE_SIZE);
    divide("restored", 2);
    run_other_model(0);
    divide("overwritten", 2);
    RESET();
    divide("reset", 2);
    divide("failed", 0);
    divide("afterwards", 2);
    memset(memory, 0xa5, sizeof memory);
    divide("junk", 2);
    return OTHER_STATE_SIZE;
}
