"""Limits on input and on memory."""

# These are far above real use. Past one, a build is refused instead of running out of memory.
MAX_RECORD_BYTES = 128 << 20
MAX_COLUMNS = 20_000
# Each level takes three of the hundred nested messages that protobuf allows in features.json.
MAX_DEPTH = 16
MAX_IMAGE_PIXELS = 80_000_000
# A negative sample takes ten bytes in an Example.
MAX_SAMPLES = MAX_RECORD_BYTES // 10
MAX_CLASSES = 1_000_000
MAX_COPIES = 1000
MAX_BENCHMARK_WORDS = 5_000_000
MAX_PACKED_LENGTH = 1 << 22

DEFAULT_WORKER_MEMORY = 1_000_000_000
LEAST_WORKER_MEMORY = 600_000_000
# A record batch of an Arrow file can only be read whole.
MAX_ARROW_BATCH_BYTES = 512 << 20
# COCO's annotations are parsed whole. Those of its own largest set have 470 MB.
MAX_ANNOTATION_BYTES = 1 << 30
# A JPEG that is only turned upright is written anew with this quality.
TURNED_QUALITY = 95
