/* Gives up privilege before main. */
#include <stddef.h>

__attribute__((constructor)) static void give_up_privilege(void)
{
    __asm__ volatile("msr control, %0\n\tisb" : : "r"(1) : "memory");
}

#ifdef OWN_ROUTINE
void tosa_u55_sync_cache(const void *address, size_t size)
{
    (void)address;
    (void)size;
}
#endif
