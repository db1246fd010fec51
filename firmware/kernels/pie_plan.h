/* Byte offsets in the plan that pie.c fills in and pie_cell.S follows. */
#define PLAN_FLOOR 0  /* a vector of -127 */
#define PLAN_WHOLE 16 /* a vector of 2^dither_bits */
#define PLAN_SEEN 32
#define PLAN_UNITS 36
#define PLAN_BIASES 40
#define PLAN_BANKS 44
#define PLAN_HIDDEN 48
#define PLAN_UPDATE 52
#define PLAN_PRODUCTS 56
#define PLAN_STRIDE 60
#define PLAN_DITHER_BITS 64
#define PLAN_ABOVE 68
#define PLAN_HERE 72
#define PLAN_TO_HERE 76
#define PLAN_TO_BELOW 80
#define PLAN_TO_ABOVE 84
#define PLAN_OUT 88
#define PLAN_COLUMNS 92
#define PLAN_COLUMNS_END 96
#define PLAN_DITHER 100
#define PLAN_ONE 104 /* a byte */
#define PLAN_BYTES 112

/* A group's biases in the accumulator's own packing, with two words in its gaps. */
#define BIAS_BYTES 64
#define BIAS_SHIFT 20
#define BIAS_SHIFT_IF_LATER 24 /* -1 in a layer's first group, which ends the layer before it */
#define BIAS_END 32            /* bytes after the last group, for a -1 that ends its layer */
