"""From trained weights to an ESP32-S3: generate, build, emulate, flash and send. No torch."""
