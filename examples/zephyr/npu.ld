/* On this board .rodata and .bss lie in the TCMs, which the NPU cannot reach. */
SECTION_PROLOGUE(npu_constants,,)
{
    *(npu_constants)
} GROUP_LINK_IN(DDR4)

SECTION_PROLOGUE(npu_scratch, (NOLOAD),)
{
    *(npu_scratch)
} GROUP_LINK_IN(ISRAM)
