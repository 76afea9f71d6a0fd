"""A peer: Ray Data, unshuffled, on loopback. Run as ``SETTING INPUT OUTPUT``."""

import os
import sys

if __name__ == "__main__":
    # The second keeps Ray on loopback, as it is by default on macOS.
    os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")
    import ray

    ray.init(address="local", include_dashboard=False, _node_ip_address="127.0.0.1")
    ray.data.read_parquet(sys.argv[2]).write_tfrecords(sys.argv[3])
