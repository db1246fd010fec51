/* ESP32-S3: update the cells of one row that fire. QACC holds 16 sums of 20 bits.
 *
 * a2 plan        a3 the cell's offset   a4 weights       a5 biases       a6 input
 * a7 output      a8 output's end        a9 shift         a10 to a15: each stage's own
 * q0, q1 weights   q2, q3 inputs and result   q4 zeros   q5 -127   q6 ones   q7 2^dither_bits
 *
 * Weights are loaded up to two vectors ahead. In a blob, a layer's biases follow them.
 */
#include "pie_plan.h"

#ifdef __XTENSA_CALL0_ABI__ /* Debian's compiler, which does not know the S3 */
#include "pie_macros.h"

.macro prologue
    addi sp, sp, -16
    s32i a12, sp, 0
    s32i a13, sp, 4
    s32i a14, sp, 8
    s32i a15, sp, 12
.endm

.macro epilogue
    l32i a12, sp, 0
    l32i a13, sp, 4
    l32i a14, sp, 8
    l32i a15, sp, 12
    addi sp, sp, 16
    ret
.endm
#else
.macro prologue
    entry sp, 32
.endm

.macro epilogue
    retw
.endm
#endif

.macro broadcast q, offset
    addi a9, a2, \offset
    ee.vldbc.8 \q, a9
.endm

.macro load_biases
    l8ui a9, a5, BIAS_SHIFT
    ee.ld.qacc_l.l.128.ip a5, 16
    ee.ld.qacc_l.h.32.ip a5, 16
    ee.ld.qacc_h.l.128.ip a5, 16
    ee.ld.qacc_h.h.32.ip a5, 16
.endm

/* Shift, saturate, apply the lower limit, store. */
.macro store_sums shift, limit
    ee.srcmb.s8.qacc q2, \shift, 0
    ee.vmax.s8 q2, q2, \limit
    ee.vst.128.ip q2, a7, 16
.endm

/* Multiply by the tap in `now` while the next is loaded, and move on by `step`. */
.macro tap now, next, step
    ee.vld.128.xp \next, a6, \step
    ee.vmulas.s8.qacc.ld.ip q0, a4, 16, \now, q0
.endm

.macro start_matrix weights, from, to
    l32i a4, a2, \weights
    l32i a10, a2, \from
    l32i a11, a2, \to
    ee.vld.128.ip q0, a4, 16
    ee.vld.128.ip q1, a4, 16
.endm

/* QACC = biases + weights · the bytes from a10 to a11, a multiple of `vectors` vectors. */
.macro multiply vectors
    mov a6, a10
    load_biases
9:  .rept \vectors
    ee.vld.128.ip q2, a6, 16
    .irp lane, 0, 2, 4, 6, 8, 10, 12, 14
    ee.vsmulas.s8.qacc.ld.incp q0, a4, q0, q2, \lane
    ee.vsmulas.s8.qacc.ld.incp q1, a4, q1, q2, \lane+1
    .endr
    .endr
    bne a6, a11, 9b
.endm

    .text
    .align 4
    .global nca_pie_cells
    .type nca_pie_cells, @function
nca_pie_cells:
    prologue
    ee.zero.q q4
    broadcast q5, PLAN_FLOOR
    broadcast q6, PLAN_ONE
    broadcast q7, PLAN_WHOLE
    l32i a15, a2, PLAN_COLUMNS
    l32i a14, a2, PLAN_STRIDE
.Lcell:
    l8ui a3, a15, 0
    l32i a5, a2, PLAN_BIASES
    mull a3, a3, a14

    /* Perceive: the cell itself, then each bank. */
    l32i a6, a2, PLAN_HERE
    l32i a7, a2, PLAN_SEEN
    add a6, a6, a3
    add a8, a7, a14
1:  ee.vld.128.ip q2, a6, 16
    ee.vst.128.ip q2, a7, 16
    bne a7, a8, 1b
    l32i a4, a2, PLAN_BANKS
    l32i a10, a2, PLAN_TO_HERE
    l32i a11, a2, PLAN_TO_BELOW
    l32i a12, a2, PLAN_TO_ABOVE
    l32i a13, a2, PLAN_UNITS
    ee.vld.128.ip q0, a4, 16
.Lbank:
    l32i a6, a2, PLAN_ABOVE
    add a8, a7, a14
    add a6, a6, a3
1:  load_biases
    ee.vld.128.xp q2, a6, a14
    tap q2, q3, a14
    tap q3, q2, a10
    tap q2, q3, a14
    tap q3, q2, a14
    tap q2, q3, a11
    tap q3, q2, a14
    tap q2, q3, a14
    tap q3, q2, a12
    ee.vmulas.s8.qacc.ld.ip q0, a4, 16, q2, q0
    store_sums a9, q5
    bne a7, a8, 1b
    bne a7, a13, .Lbank

    /* Think. The units follow what was seen, so a7 is in place. A lower limit of 0 is the ReLU. */
    start_matrix PLAN_HIDDEN, PLAN_SEEN, PLAN_UNITS
    l32i a8, a2, PLAN_BIASES
1:  multiply 3
    store_sums a9, q4
    bne a7, a8, 1b

    /* Add. A shift leaves its unsaturated result in QACC, where the state and dither join it. */
    start_matrix PLAN_UPDATE, PLAN_UNITS, PLAN_BIASES
    l32i a7, a2, PLAN_OUT
    l32i a8, a2, PLAN_FREE
    l32i a12, a2, PLAN_DITHER
    l32i a13, a2, PLAN_DITHER_BITS
    add a7, a7, a3
    l8ui a9, a15, 0
    add a8, a7, a8
    add a12, a12, a9
    ee.vldbc.8 q3, a12
1:  multiply 1
    ee.srcmb.s8.qacc q2, a9, 0
    ee.vld.128.ip q2, a7, 0
    ee.vmulas.s8.qacc q2, q7
    ee.vmulas.s8.qacc q3, q6
    store_sums a13, q5
    bne a7, a8, 1b

    l32i a8, a2, PLAN_COLUMNS_END
    addi a15, a15, 1
    bne a15, a8, .Lcell
    epilogue
    .size nca_pie_cells, . - nca_pie_cells

/* Copy a4 bytes from a3 to a2. */
    .align 4
    .global nca_pie_copy
    .type nca_pie_copy, @function
nca_pie_copy:
    prologue
    add a4, a3, a4
1:  ee.vld.128.ip q0, a3, 16
    ee.vst.128.ip q0, a2, 16
    bne a3, a4, 1b
    epilogue
    .size nca_pie_copy, . - nca_pie_copy
