/* Runs the model on each frame of frames.bin, and prints its status and outputs. With -DIMAGE it
 * runs model.bin. The CPU's scratch memory acts as a write-back cache of the NPU's, so whatever
 * tosa_u55_sync_cache is not told of stays stale. With -DPOLL, runs are started and polled.
 * Compiles as C and as C++. */
#include <ethosu_driver.h>
#include <stdio.h>
#include <string.h>

#ifdef IMAGE
#include "model_image.h"
#define SIZE MODEL_IMAGE_SCRATCH_SIZE
static uint8_t flash[1 << 17] __attribute__((aligned(32)));
static model_image_t image;
#define INPUT_COUNT image.input_count
#define OUTPUT_COUNT image.output_count
#define INPUT(index) model_image_input(&image, index)
#define OUTPUT(index) model_image_output(&image, index)
#define CALL(function) model_image_##function(driver, &image)
#define START(run) model_image_start(run, driver, &image, run)
#define POLL_ONCE model_image_poll
#else
#include "model.h"
#define SIZE MODEL_SCRATCH_SIZE
#define INPUT_COUNT MODEL_INPUT_COUNT
#define OUTPUT_COUNT MODEL_OUTPUT_COUNT
#define INPUT(index) model_inputs[index]
#define OUTPUT(index) model_outputs[index]
#define CALL(function) model_##function(driver, (model_scratch_t *)(void *)cached, NULL)
#define START(run) model_start(run, driver, (model_scratch_t *)(void *)cached, NULL, run)
#define POLL_ONCE model_poll
#endif

static uint8_t cached[SIZE] __attribute__((aligned(32)));
static uint8_t as_loaded[SIZE], memory[SIZE];

void tosa_u55_sync_cache(const void *address, size_t size)
{
    const uintptr_t start = (uintptr_t)address - (uintptr_t)cached;

    for (size_t line = start; start < SIZE && line < start + size; line += 32)
    {
        if (memcmp(cached + line, as_loaded + line, 32) != 0)
        {
            memcpy(memory + line, cached + line, 32);
        }
        memcpy(cached + line, memory + line, 32);
        memcpy(as_loaded + line, memory + line, 32);
    }
}

uint64_t ethosu_address_remap(uint64_t address, int region)
{
    return region == 1 ? address - (uintptr_t)cached + (uintptr_t)memory : address;
}

#ifdef POLL
static int calls;

void ethosu_inference_begin(struct ethosu_driver *driver, void *user_arg)
{
    calls += user_arg && ((struct tosa_u55_run *)user_arg)->driver == driver;
}

/* The driver's jobs take three polls, and the last of them starts and polls the next job. */
static int poll_to_end(struct ethosu_driver *driver)
{
    struct tosa_u55_run run;
    int status, polls = 0;

    calls = 0;
    for (status = START(&run); status == TOSA_U55_RUNNING; polls++)
    {
        status = POLL_ONCE(&run);
    }
    return polls == (calls ? 2 * calls + 1 : 0) && POLL_ONCE(&run) == status ? status : 99;
}
#endif

int main(void)
{
    struct ethosu_driver *driver = ethosu_reserve_driver();

    memset(cached, 0xa5, SIZE);
#ifdef IMAGE
    FILE *file = fopen("model.bin", "rb");
    const size_t size = fread(flash, 1, sizeof flash, file);
    const int loaded = model_image_load(&image, flash, size, cached, SIZE, NULL, 0);
    if (loaded != 0)
    {
        printf("load %d\n", loaded);
        return 0;
    }
#endif
    printf("self-test %d\n", CALL(self_test));
    for (FILE *frames = fopen("frames.bin", "rb"); frames;)
    {
        for (size_t i = 0; i < INPUT_COUNT; i++)
        {
            if (fread(cached + INPUT(i).offset, INPUT(i).size, 1, frames) != 1)
            {
                return 0;
            }
        }
#ifdef POLL
        const int status = poll_to_end(driver);
#else
        const int status = CALL(invoke);
#endif
        printf("%d", status);
        for (size_t i = 0; status == 0 && i < OUTPUT_COUNT; i++)
        {
            for (size_t byte = 0; byte < OUTPUT(i).size; byte++)
            {
                printf(byte ? "%02x" : " %02x", cached[OUTPUT(i).offset + byte]);
            }
        }
        printf("\n");
    }
    return 0;
}
