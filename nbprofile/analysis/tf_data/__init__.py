"""tf.data: the profiler's classic per-call analysis, and which stage made the steps wait."""
