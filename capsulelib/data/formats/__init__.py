"""The files that Pillow alone cannot read. Each module gives a file's pages."""
