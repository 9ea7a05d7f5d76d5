"""Reaching a cluster, without importing dask before one is asked for."""

from pathlib import Path

from wsimil.errors import WsimilError
from wsimil.workers.contract import Workers


def connect(address: str, folder: Path, one_each: bool = False) -> Workers:
    try:
        from wsimil.workers.cluster import Cluster
    except ImportError as error:
        raise WsimilError("--scheduler needs dask. In wsimil's folder, run: pip install '.[cluster]'") from error
    return Cluster(address, folder, one_each)
