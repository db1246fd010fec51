"""Small neural networks for a camera capsule. Research software, not a medical device."""

import sys

from capsulelib import aliases

sys.meta_path.insert(0, aliases.Finder())
