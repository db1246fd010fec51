/* NCA_PIE turns on the ESP32-S3's vector kernels. ESP-IDF and Arduino name the chip in sdkconfig.h. */
#if defined(__XTENSA__) && defined(__has_include) && !defined(NCA_NO_PIE)
#if __has_include("sdkconfig.h")
#include "sdkconfig.h"
#endif
#if defined(CONFIG_IDF_TARGET_ESP32S3) && !defined(NCA_PIE)
#define NCA_PIE 1
#endif
#endif
