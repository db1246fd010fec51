/* The ee.* instructions that the kernels use, as bytes, for an assembler that lacks them.
 * Opcodes and bit positions are those of xtensa-modules.c in espressif/xtensa-overlays. */

.irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
    .set .La\n, \n
    .set .Lq\n, \n
.endr

/* Three bytes. Most have a vector register in bits 15, 20 and 21. */
.macro pie_short opcode, q=q0, as=a0, fields=0
    .set .Lword, \opcode | ((.L\q & 1) << 15) | ((.L\q >> 1) << 20) | (.L\as << 4) | (\fields)
    .byte .Lword & 255, (.Lword >> 8) & 255, .Lword >> 16
.endm

.macro pie_step opcode, q, as, count
    pie_short \opcode, \q, \as, ((((\count)&127)<<8)|((((\count)>>7)&1)<<22))
.endm

.macro pie_pair opcode, qa, qx, qy
    pie_short \opcode, \qa, a0, ((.L\qx<<8)|((.L\qy&3)<<11)|((.L\qy>>2)<<14))
.endm

/* Four bytes: a product and a load. */
.macro pie_long opcode, qu, as, qx, qy, fields
    .set .Lword, \opcode | ((.L\qu & 1) << 19) | ((.L\qu >> 1) << 24) | (.L\as << 4) | (\fields)
    .set .Lword, .Lword | ((.L\qx & 3) << 14) | (.L\qx >> 2)
    .set .Lword, .Lword | ((.L\qy & 1) << 23) | ((.L\qy >> 1) << 12)
    .byte .Lword & 255, (.Lword >> 8) & 255, (.Lword >> 16) & 255, (.Lword >> 24) & 255
.endm

.macro ee.vld.128.ip qu, as, step
    pie_step 0x830004, \qu, \as, (\step/16)
.endm

.macro ee.vld.128.xp qu, as, ad
    pie_short 0x8d2004, \qu, \as, (.L\ad<<8)
.endm

.macro ee.vst.128.ip qv, as, step
    pie_step 0x8a0004, \qv, \as, (\step/16)
.endm

.macro ee.vldbc.8 qu, as
    pie_short 0xcd3b04, \qu, \as
.endm

/* Defines the instruction `name`, which loads `bytes` bytes into a part of QACC. */
.macro pie_qacc_load name, opcode, bytes
    .macro \name as, step
        pie_step \opcode, q0, \as, (\step/\bytes)
    .endm
.endm

pie_qacc_load ee.ld.qacc_l.l.128.ip, 0x000004, 16
pie_qacc_load ee.ld.qacc_l.h.32.ip, 0x160004, 4
pie_qacc_load ee.ld.qacc_h.l.128.ip, 0x060004, 16
pie_qacc_load ee.ld.qacc_h.h.32.ip, 0x1e0004, 4

.macro ee.zero.q qa
    pie_short 0xcd7fa4, \qa
.endm

.macro ee.vmax.s8 qa, qx, qy
    pie_pair 0x8e2044, \qa, \qx, \qy
.endm

.macro ee.vmulas.s8.qacc qx, qy
    pie_pair 0x1a20c4, q0, \qx, \qy
.endm

.macro ee.srcmb.s8.qacc qu, as, select
    pie_short 0xcd7a04, \qu, \as, (\select<<10)
.endm

.macro ee.vmulas.s8.qacc.ld.ip qu, as, step, qx, qy
    pie_long 0xf003000e, \qu, \as, \qx, \qy, ((((\step/16)&15)<<8)|((((\step/16)>>4)&3)<<26))
.endm

.macro ee.vsmulas.s8.qacc.ld.incp qu, as, qx, qy, lane
    pie_long 0xe0200c0e, \qu, \as, \qx, \qy, ((((\lane)&1)<<20)|(((\lane)>>1)<<16))
.endm
