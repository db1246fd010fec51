"""What the chapters and the build of the book need."""
