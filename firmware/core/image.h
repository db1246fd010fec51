#ifndef NCA_IMAGE_H
#define NCA_IMAGE_H

#include "nca.h"

NCA_BEGIN_C

/* The least room for the state: `nca_place_image` keeps sums behind that of the coarse levels. */
uint32_t nca_image_bytes(const nca_model *model);

/* The least room for the rows, which `nca_place_image` overwrites with a table. */
#define NCA_IMAGE_TABLE_BYTES 2048

/* Write the frame, averaged down to the current level's size, into the state's image lanes. */
void nca_place_image(const nca_run *run);

NCA_END_C

#endif
