/* The library's one header. engine/model.h declares model_run. */
#include "engine/model.h"
