/* Internal SRAM 1 is one memory on two buses: code is fetched at 0x40378000 and up, and the same
   bytes are data at 0x3FC88000 and up. The addresses are those of ESP-IDF's linker scripts. */
CODE_START = 0x40378000;
DATA_START = 0x3FC88000;
LOAD_END = 0x3FCD7E00; /* above it are the buffers that the ROM loads through */
RAM_END = 0x3FCE9700;  /* above it are the ROM's stack and variables */

ENTRY(_start)

SECTIONS {
  .text CODE_START : {
    KEEP(*(.vectors))
    *(.literal .literal.* .text .text.*)
    . = ALIGN(16);
  }
  .data DATA_START + SIZEOF(.text) : {
    *(.rodata .rodata.* .data .data.*)
    . = ALIGN(16);
  }
  ASSERT(. <= LOAD_END, "the models do not fit in the chip's internal RAM")
  .bss (NOLOAD) : {
    _bss_start = .;
    *(.bss .bss.* COMMON)
    . = ALIGN(16);
    _bss_end = .;
    . += 4K; /* the stack. There are no interrupts, and a test measures what is used. */
    _stack_top = .;
  }
  ASSERT(. <= RAM_END, "the models do not fit in the chip's internal RAM")
}
