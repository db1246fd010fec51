ENTRY(_start)

SECTIONS {
  .text 0x400000 : {
    code_start = .;
    *(.literal .literal.* .text .text.* .rodata .rodata.*)
    code_end = .;
  }
  /* What runs from this address on is not counted: see XTENSA in capsulelib/device/toolchain.py. */
  .uncounted 0x470000 : { *(.uncounted.literal .uncounted) }
  /* Not on a page with code, which QEMU would translate again after every write. */
  . = 0x500000;
  .data : { *(.data .data.*) }
  .bss : {
    *(.bss .bss.* COMMON)
    . = ALIGN(16);
    stack_bottom = .;
    . += 64K;
    stack_top = .;
  }
}
