"""One reader for each format: bytes in, `Trace` out. `registry` tells them apart."""
