/* The optional parts. Each does nothing unless options.h asks for it. */
#ifndef PERIPHERALS_H
#define PERIPHERALS_H

void camera_start(void);
void display_start(void);

#endif
