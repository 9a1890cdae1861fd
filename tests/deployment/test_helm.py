"""The chart's manifests against Kubernetes's schemas, and its pod run as a native process."""

import json
import os
import shutil
import tomllib
from pathlib import Path

import kubernetes_validate
import pytest
import yaml
from machine import HOST, PROJECT, Image, attempt, get, own_directory, run, until_met

TEMPLATE = ["helm", "template", "roomhub", "deploy/helm/roomhub", "--values=deploy/helm/example-values.yaml"]
RULES, DASHBOARD = "deploy/prometheus/alerts.yml", "deploy/grafana/dashboards/service.json"
EVERYTHING = [
    "--set=admin.service=true,monitoring.podMonitor=true,monitoring.labels.release=watch,service.type=LoadBalancer",
    "--set=store=sqlite,sqlite.storageClass=fast,ingress.className=haproxy,podAnnotations.team=agents,image.tag=7",
    "--set=env[0].name=RUST_LOG,env[0].value=debug,image.pullSecrets[0].name=pull",
    "--set=volumes[0].name=ca,volumes[0].secret.secretName=ca,volumeMounts[0].name=ca,volumeMounts[0].mountPath=/ca",
    f"--set-file=monitoring.rules={RULES},monitoring.dashboards.service={DASHBOARD}",
]
CLUSTER = ["--values=deploy/helm/cluster-values.yaml", "--set=nats.cert=tls.crt,nats.key=tls.key"]
SECRET = {
    "ROOMHUB_MASTER_KEY": "ab" * 32,
    "ROOMHUB_ADMIN_TOKEN": "cd" * 32,
    "ROOMHUB_DATABASE_URL": "postgres://roomhub:secret@postgres/roomhub",
    "ROOMHUB_NATS_URL": f"tls://roomhub:p%40ss@{HOST}",
}


def render(*flags):
    manifests = filter(None, yaml.safe_load_all(run(*TEMPLATE, *flags, cwd=PROJECT)))
    return {(manifest["kind"], manifest["metadata"]["name"]): manifest for manifest in manifests}


def env_of(container, pod_name):
    def value(source):
        if "fieldRef" in source:
            return {"metadata.name": pod_name}[source["fieldRef"]["fieldPath"]]
        return SECRET[source["secretKeyRef"]["key"]]

    return {variable["name"]: variable.get("value") or value(variable["valueFrom"]) for variable in container["env"]}


def mount_config(manifests, container):
    """Writes the ConfigMap where the container has it, and gives every mount's path by its name."""
    mounts = {mount["name"]: mount["mountPath"] for mount in container["volumeMounts"]}
    Path(mounts["config"]).mkdir()
    for name, text in manifests["ConfigMap", "roomhub"]["data"].items():
        Path(mounts["config"], name).write_text(text)
    return mounts


@pytest.mark.parametrize("flags", [[], EVERYTHING, [*CLUSTER, "--set=nats.creds=hub.creds"]])
def test_manifests_fit_the_kubernetes_schemas(flags):
    built_in = [manifest for manifest in render(*flags).values() if "coreos" not in manifest["apiVersion"]]
    budget = {"PodDisruptionBudget"} if CLUSTER[0] in flags else set()
    assert {manifest["kind"] for manifest in built_in} == {"ConfigMap", "Ingress", "Service", "StatefulSet", *budget}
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
        ("--set=replicas=2", "nats.enabled"),
        ("--set=replicas=2,store=sqlite", "SQLite serves one node"),
        ("--set=nats.enabled=true,store=sqlite", "SQLite serves one node"),
        ("--set=nats.enabled=true,nats.ca=ca.crt", "set nats.filesSecret"),
        ("--set=nats.enabled=true,nats.filesSecret=files", "set nats.creds"),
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
    mounts = mount_config(manifests, container)
    own_directory(mounts["data"], image.account)
    env = image.env | env_of(container, "roomhub-0")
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


def test_three_pods_meet_over_nats_with_the_secrets_files(machine):
    manifests = render(*CLUSTER, "--set=publicUrl=http://127.0.1.1:8470,ingress.enabled=false")
    workload = manifests["StatefulSet", "roomhub"]["spec"]
    pod = workload["template"]["spec"]
    [container] = pod["containers"]
    assert pod["terminationGracePeriodSeconds"] - container["lifecycle"]["preStop"]["sleep"]["seconds"] == 40
    selectors = [spread["labelSelector"] for spread in pod["topologySpreadConstraints"]]
    assert [*selectors, manifests["PodDisruptionBudget", "roomhub"]["spec"]["selector"]] == [workload["selector"]] * 3

    # One self-signed certificate is the authority, the server's and the clients'.
    machine.certify("/run/nats.pem")
    certificate, key = machine.scratch / "trusted.pem", machine.scratch / "key.pem"
    tls = ["--tlsverify", f"--tlscert={certificate}", f"--tlskey={key}", f"--tlscacert={certificate}"]
    machine.start("nats", ["nats-server", "--user=roomhub", "--pass=p@ss", *tls], port=4222)
    machine.start_postgres("roomhub", "secret")

    directory = Path(mount_config(manifests, container)["nats"])
    directory.mkdir()
    [secret] = [volume["secret"] for volume in pod["volumes"] if volume["name"] == "nats"]
    for item in secret["items"]:
        file = shutil.copy(
            {"ca.crt": certificate, "tls.crt": certificate, "tls.key": key}[item["key"]], directory / item["path"]
        )
        os.chown(file, 0, pod["securityContext"]["fsGroup"])
        os.chmod(file, secret["defaultMode"])

    pods = {f"roomhub-{place}": f"127.0.1.{place + 1}" for place in range(workload["replicas"])}
    for name, address in pods.items():
        machine.start_node(name, address, env_of(container, name))
    until_met(pods.values())
    operator = {"ROOMHUB_ADMIN_URL": "http://127.0.1.3:8471", "ROOMHUB_ADMIN_TOKEN": SECRET["ROOMHUB_ADMIN_TOKEN"]}
    machine.converse(run("roomhub", "admin", "rooms", "create", "workshop", env=operator), pods.values())
    nodes = json.loads(run("roomhub", "admin", "nodes", "--json", env=operator))["items"]
    assert sorted(node["name"] for node in nodes) == ["roomhub-0", "roomhub-1", "roomhub-2"]
