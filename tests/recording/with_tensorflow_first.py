"""TensorFlow, with its own copy of the XSpace schema, imported before nbprofile."""

import tensorflow as tf
from tensorflow.tsl.profiler.protobuf import xplane_pb2

# isort: split
from watch_support import unwatched

import nbprofile


def test_both_read_the_same_recording(tmp_path):
    with nbprofile.record(tmp_path) as recording:
        tf.matmul(tf.ones((9, 9)), tf.ones((9, 9)))
    (file,) = tmp_path.rglob("*.xplane.pb")
    space = xplane_pb2.XSpace.FromString(file.read_bytes())
    count = sum(len(line.events) for plane in space.planes for line in plane.lines)
    assert len(unwatched(recording.run)) == count > 0
