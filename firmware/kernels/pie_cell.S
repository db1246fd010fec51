/* ESP32-S3: update the cells of one row that fire. QACC holds 16 sums of 20 bits.
 *
 * a2 plan        a3 the cell's offset   a4 weights       a5 biases       a6 input
 * a7 output      a8 the columns' end    a9 shift         a10 to a12 steps between rows of taps
 * a13 dither bits                       a14 stride       a15 the cell's column
 * q0, q1 weights   q2 input and result   q3 the result's lower limit   q4 to q7: each stage's own
 *
 * Weights are loaded up to two vectors ahead. In a blob, a layer's biases follow them.
 */
#include "pie_plan.h"

#ifdef __XTENSA_CALL0_ABI__ /* Debian's compiler, which does not know the S3 */
#include "pie_macros.h"

.macro enter
.endm

.macro leave
    ret
.endm

/* With this ABI, a function must restore a12 to a15. */
.macro save_registers
    addi sp, sp, -16
    s32i a12, sp, 0
    s32i a13, sp, 4
    s32i a14, sp, 8
    s32i a15, sp, 12
.endm

.macro restore_registers
    l32i a12, sp, 0
    l32i a13, sp, 4
    l32i a14, sp, 8
    l32i a15, sp, 12
    addi sp, sp, 16
.endm
#else
.macro enter
    entry sp, 32
.endm

.macro leave
    retw
.endm

.macro save_registers
.endm

.macro restore_registers
.endm
#endif

.macro load_biases
    ee.ld.qacc_l.l.128.ip a5, 16
    ee.ld.qacc_l.h.32.ip a5, 16
    ee.ld.qacc_h.l.128.ip a5, 16
    ee.ld.qacc_h.h.32.ip a5, 16
.endm

/* Shift, saturate, and apply the lower limit. */
.macro take_sums to, shift
    ee.srcmb.s8.qacc \to, \shift, 0
    ee.vmax.s8 \to, \to, q3
.endm

/* Multiply by the tap in `now` while the next is loaded, and move on by `step`. */
.macro tap now, next, step
    ee.vld.128.xp \next, a6, \step
    ee.vmulas.s8.qacc.ld.ip q0, a4, 16, \now, q0
.endm

/* Filter 16 lanes of the 3 x 3 cells at a6, which moves on to the next 16. The middle cell passes
 * through `middle`. After the `last` filter, q0 has the first weights of the hidden layer. */
.macro filter to, middle=q2, last=0
    l32i a9, a5, BIAS_SHIFT
    load_biases
    ee.vld.128.xp q2, a6, a14
    tap q2, q1, a14
    tap q1, q2, a10
    tap q2, q1, a14
    tap q1, \middle, a14
    tap \middle, q1, a11
    tap q1, q2, a14
    tap q2, q1, a14
    tap q1, q2, a12
    .if \last
    l32i a4, a2, PLAN_HIDDEN
    .endif
    ee.vmulas.s8.qacc.ld.ip q0, a4, 16, q2, q0
    take_sums \to, a9
.endm

/* QACC += weights · the 16 inputs in a register. */
.macro multiply inputs
    .irp lane, 0, 2, 4, 6, 8, 10, 12, 14
    ee.vsmulas.s8.qacc.ld.incp q0, a4, q0, \inputs, \lane
    ee.vsmulas.s8.qacc.ld.incp q1, a4, q1, \inputs, \lane+1
    .endr
.endm

/* The same with the inputs at a6, which moves on by `step`. */
.macro multiply_next step
    ee.vld.128.ip q2, a6, \step
    multiply q2
.endm

.macro point_at_cell
    l32i a6, a2, PLAN_HERE
    add a6, a6, a3
.endm

/* Between these two, a group of 16 units takes its inputs. A lower limit of 0 is the ReLU. */
.macro begin_units
    ee.vld.128.ip q1, a4, 16
    ee.zero.q q3
    l32i a7, a2, PLAN_UNITS
    l32i a9, a5, BIAS_SHIFT
8:  load_biases
.endm

.macro end_units
    take_sums q2, a9
    ee.vst.128.ip q2, a7, 16
    l32i a9, a5, BIAS_SHIFT_IF_LATER
    bgez a9, 8b
.endm

/* Go to the products of an update's next 16 lanes. */
.macro next_update
    load_biases
    l32i a6, a2, PLAN_UNITS
    jx a3
.endm

.macro first_update
    l32i a4, a2, PLAN_UPDATE
    ee.vld.128.ip q0, a4, 16
    ee.vld.128.ip q1, a4, 16
    ee.vld.128.ip q3, a2, PLAN_WHOLE /* and so a2 goes there and back */
    ee.vld.128.ip q4, a2, -PLAN_WHOLE
    l32i a7, a2, PLAN_OUT
    l32i a9, a5, BIAS_SHIFT
    add a7, a7, a3
    l32i a3, a2, PLAN_PRODUCTS
    next_update
.endm

    .text
    .align 4
    .global nca_pie_cells
    .type nca_pie_cells, @function
nca_pie_cells:
    enter
    save_registers
    ee.vld.128.ip q3, a2, 0 /* PLAN_FLOOR. Each cell's update leaves it there again. */
    l32i a10, a2, PLAN_TO_HERE
    l32i a11, a2, PLAN_TO_BELOW
    l32i a12, a2, PLAN_TO_ABOVE
    l32i a13, a2, PLAN_DITHER_BITS
    l32i a14, a2, PLAN_STRIDE
    l32i a15, a2, PLAN_COLUMNS
    l32i a8, a2, PLAN_COLUMNS_END
    j .Lcell

    /* The update's products, with no loop: a cell enters where its vectors of units are left. */
    .irp left, 16, 15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1
.Lproducts\left:
    multiply_next 16
    .endr

    /* Add. A shift leaves its unsaturated result in QACC, where the state and dither join it. */
    ee.srcmb.s8.qacc q2, a9, 0
    ee.vld.128.ip q2, a7, 0
    ee.vmulas.s8.qacc q2, q4
    beqz a13, 1f
    l8ui a9, a15, 0
    l32i a6, a2, PLAN_DITHER
    add a6, a6, a9
    ee.vldbc.8 q2, a6
    addi a6, a2, PLAN_ONE
    ee.vldbc.8 q5, a6
    ee.vmulas.s8.qacc q2, q5
1:  take_sums q2, a13
    ee.vst.128.ip q2, a7, 16
    l32i a9, a5, BIAS_SHIFT_IF_LATER
    bltz a9, 1f
    next_update
1:  addi a15, a15, 1
    bne a15, a8, .Lcell
    restore_registers
    leave

.Lcell:
    l8ui a3, a15, 0
    l32i a4, a2, PLAN_BANKS
    l32i a5, a2, PLAN_BIASES
    l32i a6, a2, PLAN_ABOVE
    mull a3, a3, a14
    ee.vld.128.ip q0, a4, 16
    add a6, a6, a3
    bnei a14, 32, .Lnot_two

    /* A cell of two vectors. What the banks give stays in registers. */
    filter q4
    filter q5
    addi a6, a6, -32
    filter q6
    filter q7, last=1
    point_at_cell
    begin_units
    multiply_next 16
    multiply_next -16
    multiply q4
    multiply q5
    multiply q6
    multiply q7
    end_units
    first_update

.Lnot_two:
    bnei a14, 16, .Lwider

    /* A cell of one vector, which stays in a register too. */
    filter q5
    addi a6, a6, -16
    filter q6, middle=q4, last=1
    begin_units
    multiply q4
    multiply q5
    multiply q6
    end_units
    first_update

    /* A wider cell and what the banks give go through memory, and end where the units begin. */
.Lwider:
    point_at_cell
    l32i a7, a2, PLAN_SEEN
    add a8, a7, a14
1:  ee.vld.128.ip q2, a6, 16
    ee.vst.128.ip q2, a7, 16
    bne a7, a8, 1b
2:  l32i a6, a2, PLAN_ABOVE
    add a8, a7, a14
    add a6, a6, a3
1:  filter q2
    ee.vst.128.ip q2, a7, 16
    bne a7, a8, 1b
    l32i a8, a2, PLAN_UNITS
    bne a7, a8, 2b
    l32i a4, a2, PLAN_HIDDEN
    ee.vld.128.ip q0, a4, 16
    begin_units
    l32i a6, a2, PLAN_SEEN
1:  multiply_next 16
    bne a6, a8, 1b
    end_units
    l32i a8, a2, PLAN_COLUMNS_END
    first_update
    .size nca_pie_cells, . - nca_pie_cells

/* Copy a4 bytes from a3 to a2: four vectors at a time, and then the rest. */
    .align 4
    .global nca_pie_copy
    .type nca_pie_copy, @function
nca_pie_copy:
    enter
    add a4, a3, a4
    addi a5, a4, -64
    bltu a5, a3, 2f
1:  .irp q, q0, q1, q2, q3
    ee.vld.128.ip \q, a3, 16
    .endr
    .irp q, q0, q1, q2, q3
    ee.vst.128.ip \q, a2, 16
    .endr
    bgeu a5, a3, 1b
2:  beq a3, a4, 3f
    ee.vld.128.ip q0, a3, 16
    ee.vst.128.ip q0, a2, 16
    j 2b
3:  leave
    .size nca_pie_copy, . - nca_pie_copy

/* Where to enter the update's products, for 16, 32 and so on to 256 units. */
    .section .rodata
    .align 4
    .global nca_pie_products
nca_pie_products:
    .irp left, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16
    .word .Lproducts\left
    .endr
