// Runs the model on a built-in synthetic frame, and checks the map against capsulelib's.
// For a camera, pass model_run your own frame: MODEL_SIZE x MODEL_SIZE pixels of R, G and B.
#include <CapsuleModel.h>

#include "sample.h"

static int8_t cells[MODEL_CELLS];
static const nca_kernels *kernels = MODEL_KERNELS;

void setup() {
  Serial.begin(115200);
}

void loop() {
  unsigned long start = millis();
  nca_status status = model_run(kernels, sample_frame, cells);
  unsigned long took = millis() - start;

  if (status != NCA_OK) {
    Serial.println(nca_message(status));
  } else {
    bool equal = nca_crc32(0, cells, sizeof cells) == SAMPLE_CRC;
    Serial.print(kernels->name);
    Serial.print(" kernels, ");
    Serial.print(took);
    Serial.println(equal ? " ms: the map equals capsulelib's" : " ms: the map is NOT capsulelib's");
    if (!equal) kernels = &nca_portable;
  }
  delay(1000);
}
