"""Record the fixtures with 32-bit ids: `python tests/hlo/record_tf.py FOLDER`, on TF 2.13."""

import gzip
import sys
import tempfile
from pathlib import Path

import tensorflow as tf


@tf.function(jit_compile=True)
def layers(x, weights):
    for _ in tf.range(3):
        x = tf.nn.relu(tf.matmul(x, weights) + 1)
    return tf.reduce_max(x, axis=1)


def main(folder):
    args = tf.ones((8, 32)), tf.ones((32, 32))
    with tempfile.TemporaryDirectory() as logdir:
        with tf.profiler.experimental.Profile(logdir):
            layers(*args).numpy()
        profile = next(Path(logdir).rglob("*.xplane.pb")).read_bytes()
    text = layers.experimental_get_compiler_ir(*args)("optimized_hlo").encode()
    for name, content in (("tf_2.13.xplane.pb.gz", profile), ("tf_2.13.hlo.txt.gz", text)):
        # The same length, so that the protobuf stays whole.
        for local in (sys.prefix, str(Path.cwd())):
            content = content.replace(local.encode(), b"/" + b"x" * (len(local) - 1))
        (folder / name).write_bytes(gzip.compress(content, mtime=0))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
