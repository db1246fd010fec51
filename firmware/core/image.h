/* From a frame's pixels to the image lanes of a state. */
#ifndef NCA_IMAGE_H
#define NCA_IMAGE_H

#include "nca.h"

/* Set `run->middle`. */
void nca_measure_image(nca_run *run);

/* Write the frame, averaged down to the current level's size, into the state. */
void nca_place_image(const nca_run *run);

#endif
