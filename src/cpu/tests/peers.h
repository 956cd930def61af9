/* What the calls in `peers.txt` use. */
#include <arm_math.h>
#include <arm_math_f16.h>
#include <arm_nnfunctions.h>

#define D(...) (&(cmsis_nn_dims){__VA_ARGS__})
#define P(type, ...) (&(cmsis_nn_##type){__VA_ARGS__})
#define M(type, side, data) (&(arm_matrix_instance_##type){side, side, data})
#define ANY_FLOAT {-INFINITY, INFINITY}

static int32_t spare[8192], zeros[128];
static const cmsis_nn_context context = {spare, sizeof spare};
