"""The chart's manifests against Kubernetes's schemas, and its pod run as a native process."""

import json
import tomllib
from pathlib import Path

import kubernetes_validate
import pytest
import yaml
from machine import PROJECT, Image, attempt, get, own_directory, run

TEMPLATE = ["helm", "template", "roomhub", "deploy/helm/roomhub", "--values=deploy/helm/example-values.yaml"]
RULES, DASHBOARD = "deploy/prometheus/alerts.yml", "deploy/grafana/dashboards/service.json"
EVERYTHING = [
    "--set=admin.service=true,monitoring.podMonitor=true,monitoring.labels.release=watch,service.type=LoadBalancer",
    "--set=store=sqlite,sqlite.storageClass=fast,ingress.className=haproxy,podAnnotations.team=agents,image.tag=7",
    "--set=env[0].name=RUST_LOG,env[0].value=debug,image.pullSecrets[0].name=pull",
    "--set=volumes[0].name=ca,volumes[0].secret.secretName=ca,volumeMounts[0].name=ca,volumeMounts[0].mountPath=/ca",
    f"--set-file=monitoring.rules={RULES},monitoring.dashboards.service={DASHBOARD}",
]
SECRET = {
    "ROOMHUB_MASTER_KEY": "ab" * 32,
    "ROOMHUB_ADMIN_TOKEN": "cd" * 32,
    "ROOMHUB_DATABASE_URL": "postgres://roomhub:secret@postgres/roomhub",
}


def render(*flags):
    manifests = filter(None, yaml.safe_load_all(run(*TEMPLATE, *flags, cwd=PROJECT)))
    return {(manifest["kind"], manifest["metadata"]["name"]): manifest for manifest in manifests}


@pytest.mark.parametrize("flags", [[], EVERYTHING])
def test_manifests_fit_the_kubernetes_schemas(flags):
    built_in = [manifest for manifest in render(*flags).values() if "coreos" not in manifest["apiVersion"]]
    assert {manifest["kind"] for manifest in built_in} == {"ConfigMap", "Ingress", "Service", "StatefulSet"}
    for manifest in built_in:
        kubernetes_validate.validate(manifest, "1.33", strict=True)


def test_rules_and_dashboards_arrive_as_they_are():
    manifests = render(*EVERYTHING)
    assert manifests["PrometheusRule", "roomhub"]["spec"] == yaml.safe_load((PROJECT / RULES).read_text())
    dashboard = manifests["ConfigMap", "roomhub-dashboards"]["data"]["roomhub-service.json"]
    assert json.loads(dashboard) == json.loads((PROJECT / DASHBOARD).read_text())


def test_the_chart_is_for_this_version():
    version = tomllib.loads((PROJECT / "Cargo.toml").read_text())["workspace"]["package"]["version"]
    assert yaml.safe_load((PROJECT / "deploy/helm/roomhub/Chart.yaml").read_text())["appVersion"] == version


@pytest.mark.parametrize(
    ("mistake", "named"),
    [
        ("--set=publicUrl=", "publicUrl"),
        ("--set=publicUrl=rooms.example.com", "https://"),
        ("--set=existingSecret=", "existingSecret"),
        ("--set=image.repository=", "image.repository"),
        ("--set-json=trustedProxies=[]", "trustedProxies"),
        ("--set=replicas=2", "replicas"),
        ("--set=store=mysql", "sqlite"),
    ],
)
def test_a_mistake_is_named(mistake, named):
    refused = attempt(*TEMPLATE, mistake, cwd=PROJECT)
    assert refused.returncode != 0
    assert named in refused.stderr


@pytest.mark.parametrize("store", ["postgres", "sqlite"])
def test_the_pod_passes_its_probes_and_serves_members(machine, store):
    settings = '--set-json=settings={"max_members": 2000000}'
    manifests = render(f"--set=store={store},publicUrl=http://127.0.0.1:8470,ingress.enabled=false", settings)
    workload = manifests["StatefulSet", "roomhub"]["spec"]
    assert workload["replicas"] == 1
    assert ("volumeClaimTemplates" in workload) == (store == "sqlite")

    image, pod = Image(), workload["template"]["spec"]
    [container] = pod["containers"]
    assert pod["securityContext"]["runAsUser"] == image.account["user"]
    mounts = {mount["name"]: mount["mountPath"] for mount in container["volumeMounts"]}
    own_directory(mounts["data"], image.account)
    Path(mounts["config"]).mkdir()
    for name, text in manifests["ConfigMap", "roomhub"]["data"].items():
        Path(mounts["config"], name).write_text(text)
    env = image.env | {
        variable["name"]: variable.get("value") or SECRET[variable["valueFrom"]["secretKeyRef"]["key"]]
        for variable in container["env"]
    }
    if store == "postgres":
        machine.start_postgres("roomhub", "secret")
    machine.start_hub(image.argv, env, image.account)

    # The kubelet asks at the pod's address, which is not the hub's loopback.
    ports = {port["name"]: port["containerPort"] for port in container["ports"]}
    for probe in ["startupProbe", "livenessProbe", "readinessProbe"]:
        request = container[probe]["httpGet"]
        assert get(f"http://127.0.0.2:{ports[request['port']]}{request['path']}") == "ok\n"
    with pytest.raises(OSError, match="refused"):
        get(f"http://127.0.0.2:{ports['admin']}/console")
    machine.converse(run("roomhub", "admin", "rooms", "create", "workshop", env=env, **image.account))
    assert Path(mounts["data"], "roomhub.db").exists() == (store == "sqlite")
