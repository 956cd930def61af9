/* Runs a model that the NPU and the CPU share. The second sentence has a token that is none. */
#include "text.h"

#include <ethosu_driver.h>
#include <stdio.h>
#include <string.h>

static text_scratch_t scratch;

int main(void)
{
    static const int32_t sentences[][TEXT_INPUT_TOKENS_ELEMENTS] = {{3, 999, 41, 0}, {3, 1000, 41, 0}};
    struct ethosu_driver *driver = ethosu_reserve_driver();

    text_reset(&scratch);
    for (int i = 0; i < 2; i++)
    {
        memcpy(text_input_tokens(&scratch), sentences[i], TEXT_INPUT_TOKENS_SIZE);
        const int status = text_invoke(driver, &scratch, NULL);
        const int8_t *scores = text_output_scores(&scratch);
        if (status == TOSA_U55_OK)
        {
            printf("scores %d %d %d\n", scores[0], scores[1], scores[2]);
        }
        else
        {
            printf("status %d\n", status);
        }
    }
    ethosu_release_driver(driver);
    return 0;
}
