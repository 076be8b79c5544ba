"""The files of infra/, read as their programs read them."""

import json
import subprocess
from pathlib import Path

import yaml

from tests.services import program

INFRA = Path(__file__).parents[2] / "infra"
SECRETS = ("S3_SECRET", "RAY_TOKEN", "CATALOG_PASSWORD")


def compose(**variables):
    """Compose's own reading of the file, which checks it against the Compose schema."""
    command = [program("docker-compose"), "--file", INFRA / "compose.yaml", "--profile=*"]
    command += ["--env-file=/dev/null", "config", "--format=json"]
    return subprocess.run(command, env=variables, capture_output=True, text=True)


def compose_services(**variables):
    done = compose(**variables)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout.replace("$$", "$"))["services"]


def manifests():
    """Each Kubernetes object by its kind."""
    paths = sorted(INFRA.glob("kubernetes/*.yaml"))
    return {each["kind"]: each for path in paths for each in yaml.safe_load_all(path.read_text())}


def pods():
    """Each pod's spec, by the name that the tests know it by."""
    objects = manifests()
    dask, ray = objects["DaskJob"]["spec"], objects["RayJob"]["spec"]["rayClusterSpec"]
    return {
        "dask-run": dask["job"]["spec"],
        "dask-scheduler": dask["cluster"]["spec"]["scheduler"]["spec"],
        "dask-worker": dask["cluster"]["spec"]["worker"]["spec"],
        "ray-head": ray["headGroupSpec"]["template"]["spec"],
        "ray-worker": ray["workerGroupSpecs"][0]["template"]["spec"],
        "yearly": objects["CronJob"]["spec"]["jobTemplate"]["spec"]["template"]["spec"],
    }
