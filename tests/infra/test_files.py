"""infra/ against its schemas and its promises. tests/cluster/test_infra.py runs its commands."""

import json
import re
import tomllib
from importlib.metadata import version
from unittest.mock import patch

import jsonschema
import pytest
import yaml

from cropcube.errors import CropcubeError, InputError, PartlyFailedError
from tests.infra.files import INFRA, SECRETS, compose, compose_services, manifests, pods
from tests.services import SERVICES, missing

pytestmark = pytest.mark.slow  # they need what .ci/services installs

VARIABLES = dict.fromkeys(SECRETS, "secret") | {"JOBS": "/jobs"}
DOCKERFILE = (INFRA / "Dockerfile").read_text()


def schema_file(pattern):
    return next((SERVICES.parent / "schemas").glob(pattern), None) or missing("a schema")


def strict(schema):
    """Kubernetes drops fields that it does not know; here they are errors."""
    if isinstance(schema, list):
        return [strict(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    closed = {"additionalProperties": False} if "properties" in schema else {}
    return closed | {key: strict(value) for key, value in schema.items()}


def check(instance, schema):
    validator = jsonschema.Draft7Validator(strict(schema))
    validator.validate(instance)
    assert not validator.is_valid(instance | {"misspelt": 1})


def test_kubernetes_objects_and_pods_fit_the_api():
    document = json.loads(schema_file("kubernetes_validate/*/v1.31.0-local/_defin*").read_text())
    key = next(key for key in ("$defs", "definitions") if key in document)
    objects = manifests()
    cases = [("batch.v1.CronJob", objects["CronJob"])]
    cases += [("networking.v1.NetworkPolicy", objects["NetworkPolicy"])]
    cases += [("core.v1.PodSpec", pod) for pod in pods().values()]
    for name, instance in cases:
        check(instance, {"$ref": f"#/{key}/io.k8s.api.{name}", key: document[key]})


def test_the_dask_job_fits_the_operators_definition():
    definition = yaml.load(
        schema_file("dask_kubernetes/**/crds/daskjob.yaml").read_text(), yaml.CSafeLoader
    )
    job, (served,) = manifests()["DaskJob"], definition["spec"]["versions"]
    assert job["apiVersion"] == f"{definition['spec']['group']}/{served['name']}"
    check(job["spec"], served["schema"]["openAPIV3Schema"]["properties"]["spec"])


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # Ray's own
def test_the_ray_job_has_gpus_a_token_and_options_that_ray_knows():
    from ray.scripts.scripts import start

    objects = manifests()
    cluster = objects["RayJob"]["spec"]["rayClusterSpec"]
    assert (cluster["rayVersion"], cluster["authOptions"]) == (version("ray"), {"mode": "token"})
    assert pods()["ray-worker"]["containers"][0]["resources"]["limits"]["nvidia.com/gpu"] == "1"
    known = {option for parameter in start.params for option in parameter.opts}
    guarded = objects["NetworkPolicy"]["spec"]["podSelector"]["matchLabels"]
    for group in (cluster["headGroupSpec"], *cluster["workerGroupSpecs"]):
        assert {f"--{name}" for name in group["rayStartParams"]} <= known
        assert guarded.items() <= group["template"]["metadata"]["labels"].items()


def test_the_yearly_run_is_tried_again_unless_its_input_is_bad():
    rules = manifests()["CronJob"]["spec"]["jobTemplate"]["spec"]["podFailurePolicy"]["rules"]
    actions = {s: r["action"] for r in rules for s in r.get("onExitCodes", {}).get("values", ())}
    errors = (InputError, PartlyFailedError, CropcubeError)
    assert [actions[error.exit_status] for error in errors] == ["FailJob", "Count", "Count"]


@pytest.mark.parametrize("secret", SECRETS)
def test_compose_has_no_default_secret(secret):
    done = compose(**VARIABLES | {secret: ""})
    assert done.returncode and secret in done.stderr


def test_compose_publishes_only_its_gate_and_only_to_this_machine():
    services = compose_services(**VARIABLES)
    ports = {(name, p["host_ip"]) for name, each in services.items() for p in each.get("ports", ())}
    assert ports == {("gate", "127.0.0.1")}


def test_the_images_hold_every_package_and_do_not_run_as_root():
    project = tomllib.loads((INFRA.parent / "pyproject.toml").read_text())
    packages = project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    needed = {package.split("/")[0] for package in packages} | {project["project"]["readme"]}
    needed |= set(project["project"].get("license-files", ()))
    copied = {name for line in re.findall(r"(?m)^COPY (.*) ", DOCKERFILE) for name in line.split()}
    admitted = re.findall(r"(?m)^!(.*)", (INFRA / "Dockerfile.dockerignore").read_text())
    assert needed <= copied == set(admitted)
    assert all((INFRA.parent / name).exists() for name in copied)

    stages = dict(re.findall(r"(?ms)^FROM \S+ AS (\w+)(.*?)(?=^FROM|\Z)", DOCKERFILE))
    used = {each["image"] for pod in pods().values() for each in pod["containers"]}
    assert used == {"cropcube:cpu", "cropcube:cuda"}
    assert all(stages[image.split(":")[1]].strip().endswith("USER 1000") for image in used)


def test_the_image_keeps_rays_api_server_from_asking_which_cloud_it_is_in(tmp_path):
    from ray._common.usage import usage_lib

    content, name = re.search(r'echo "(.*)" > /home/cropcube/(\S+)', DOCKERFILE).groups()
    with patch.object(usage_lib, "get_cloud_from_metadata_requests", return_value="") as ask:
        usage_lib.get_cluster_config_to_report(str(tmp_path / name))
        assert ask.call_count == 1
        (tmp_path / name).write_text(content)
        usage_lib.get_cluster_config_to_report(str(tmp_path / name))
        assert ask.call_count == 1
