"""Tile and encode slides/ on SLURM jobs with a GPU each. Run it in a cohort's folder that every node can reach."""

import argparse
import logging

import dask
from dask_jobqueue import SLURMCluster

import wsimil

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--jobs", type=int, default=8)
parser.add_argument("--queue", help="SLURM's partition")
parser.add_argument("--interface", help="the network between the nodes, such as ib0")
parser.add_argument("--encoder", default="uni")
parser.add_argument("--weights")
args = parser.parse_args()
logging.basicConfig(level=logging.WARNING)
logging.getLogger("wsimil").setLevel(logging.INFO)

with SLURMCluster(
    queue=args.queue,
    interface=args.interface,
    cores=16,
    processes=1,  # one worker for the job's one GPU
    memory="32GB",
    walltime="12:00:00",
    job_extra_directives=["--gres=gpu:1"],
    # Whoever can connect to a scheduler can run code as you, so it gets keys of its own, and no public dashboard.
    security=True,
    shared_temp_directory=".",
    scheduler_options={"dashboard_address": "127.0.0.1:0"},
    worker_extra_args=["--dashboard-address", "127.0.0.1:0"],
) as cluster:
    cluster.scale(jobs=args.jobs)
    keys = cluster.security.get_tls_config_for_role("client")
    tls = {"ca-file": keys["ca_file"], "client.cert": keys["cert"], "client.key": keys["key"]}
    dask.config.set({f"distributed.comm.tls.{name}": value for name, value in tls.items()})

    tiled = wsimil.tile(scheduler=cluster.scheduler_address)
    encoded = wsimil.extract(encoder=args.encoder, weights=args.weights, scheduler=cluster.scheduler_address)

print(f"{len(encoded.done)} slides encoded, and {len(tiled.failed | encoded.failed)} failed.")
