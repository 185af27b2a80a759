"""A Ray cluster that keeps to this machine."""

import contextlib
import os
import sys
import tempfile
from pathlib import Path
from unittest import mock


@contextlib.contextmanager
def local_cluster():
    """Gives the `ray` module, with two workers on loopback."""
    # The folder's name is short, for the paths of sockets.
    with tempfile.TemporaryDirectory(prefix="ray") as folder, mock.patch.dict(os.environ):
        # Without this file, Ray asks the metadata services of three clouds where it runs, even
        # with its usage statistics off.
        Path(folder, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        os.environ.update(
            HOME=folder,
            RAY_USAGE_STATS_ENABLED="0",
            RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",  # On any system: keep to loopback.
            RAY_memory_monitor_refresh_ms="0",
            AWS_EC2_METADATA_DISABLED="true",
        )
        assert "ray" not in sys.modules, "Ray reads these variables when it is imported"
        import ray

        ray.init(
            address="local",
            num_cpus=2,
            num_gpus=0,
            resources={"TPU": 0},  # A TPU's type would come from a metadata service.
            include_dashboard=False,
            object_store_memory=200 << 20,
            _node_ip_address="127.0.0.1",
            _temp_dir=folder,
        )
        try:
            assert [node["NodeManagerAddress"] for node in ray.nodes()] == ["127.0.0.1"]
            yield ray
        finally:
            ray.shutdown()
