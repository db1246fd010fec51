/* Byte offsets in the plan that pie.c fills in and pie_cell.S follows. */
#define PLAN_SEEN 0
#define PLAN_UNITS 4
#define PLAN_BIASES 8 /* just past the units */
#define PLAN_BANKS 12
#define PLAN_HIDDEN 16
#define PLAN_UPDATE 20
#define PLAN_STRIDE 24
#define PLAN_FREE 28
#define PLAN_DITHER_BITS 32
#define PLAN_ABOVE 36
#define PLAN_HERE 40
#define PLAN_TO_HERE 44
#define PLAN_TO_BELOW 48
#define PLAN_TO_ABOVE 52
#define PLAN_OUT 56
#define PLAN_COLUMNS 60
#define PLAN_COLUMNS_END 64
#define PLAN_DITHER 68
#define PLAN_FLOOR 72 /* three bytes, each broadcast to a vector */
#define PLAN_ONE 73
#define PLAN_WHOLE 74
#define PLAN_BYTES 80

/* A group's biases in the accumulator's own packing, with its shift in a spare byte. */
#define BIAS_BYTES 64
#define BIAS_SHIFT 63
