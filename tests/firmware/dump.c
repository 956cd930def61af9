/* Prints what the generated header says, then runs the model. Compiles as C and as C++. */
#include "model.h"

#include <ethosu_driver.h>
#include <stdio.h>

/* The bytes in between would show a lack of alignment. */
static struct
{
    char before;
    model_scratch_t scratch;
    char between;
    model_fast_scratch_t fast_scratch;
} memory;

static void describe(const char *kind, const struct tosa_u55_port *ports, size_t count)
{
    for (const struct tosa_u55_port *port = ports; port < ports + count; port++)
    {
        printf("%s x", kind);
        for (const char *byte = port->name; *byte; byte++)
        {
            printf("%02x", (unsigned char)*byte);
        }
        printf(" %d %d %zu %zu", (int)port->type, port->region, port->offset, port->size);
        printf(" %.9g %d", (double)port->scale, (int)port->zero_point);
        for (size_t axis = 0; axis < port->rank; axis++)
        {
            printf(" %u", (unsigned)port->shape[axis]);
        }
        printf("\n");
    }
}

int main(void)
{
    struct ethosu_driver driver = {-7};

    describe("input", model_inputs, MODEL_INPUT_COUNT);
    describe("output", model_outputs, MODEL_OUTPUT_COUNT);
#if MODEL_VARIABLE_COUNT
    describe("variable", model_variables, MODEL_VARIABLE_COUNT);
#endif
    printf("first_input %ju\n", (uintmax_t)(uintptr_t)model_input_0(&memory.scratch));
    printf("first_output %ju\n", (uintmax_t)(uintptr_t)model_output_0(&memory.scratch));
    printf("status %d\n", model_invoke(&driver, &memory.scratch, &memory.fast_scratch));
    /* A driver for one kind of NPU would crash on NULL. */
    return model_invoke(NULL, &memory.scratch, &memory.fast_scratch) != TOSA_U55_CALL_FAILED;
}
