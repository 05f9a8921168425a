"""Runs one job, given as JSON, in the environment of its system."""

import importlib
import json
import sys

from benchmarks.speed.jobs import Clock, Job

if __name__ == "__main__":
    job = Job(**json.loads(sys.argv[1]))
    system = importlib.import_module(f"benchmarks.speed.with_{job.system}")
    getattr(system, job.model)(job, Clock(job), **job.options)
