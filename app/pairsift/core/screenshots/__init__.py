"""Screenshot decoding, thumbnails, fingerprints and their analysis."""
