import numpy as np
import tensorflow_datasets as tfds


class Celsius(tfds.features.FeatureConnector):
    """A user's own connector. It takes degrees Fahrenheit."""

    def get_tensor_info(self):
        return tfds.features.TensorInfo(shape=(), dtype=np.float32)

    def get_serialized_info(self):
        return {"tenths": tfds.features.TensorInfo(shape=(), dtype=np.int64)}

    def encode_example(self, fahrenheit):
        return {"tenths": round((fahrenheit - 32) / 0.18)}

    def decode_example(self, stored):
        import tensorflow as tf

        return tf.cast(stored["tenths"], tf.float32) / 10
