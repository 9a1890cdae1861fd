"""docker-compose.yml as Compose resolves it, with each service but Grafana run as a native process."""

import json
import shutil
from pathlib import Path

import pytest
import yaml
from machine import HOST, PROJECT, Image, attempt, eventually, get, own_directory, run

SECRETS = ["ROOMHUB_MASTER_KEY", "ROOMHUB_ADMIN_TOKEN", "POSTGRES_PASSWORD", "GRAFANA_PASSWORD"]


@pytest.fixture
def checkout(tmp_path):
    """A copy of the deployment files, with a .env made as the docs say."""
    checkout = tmp_path / "checkout"
    shutil.copytree(PROJECT / "deploy", checkout / "deploy")
    shutil.copy(PROJECT / "docker-compose.yml", checkout)
    run(checkout / "deploy/compose/make-env.sh")
    return checkout


def services_of(checkout):
    return json.loads(run("docker-compose", "config", "--format=json", cwd=checkout))["services"]


def add_settings(checkout, **settings):
    with open(checkout / ".env", "a") as file:
        file.writelines(f"{name}='{value}'\n" for name, value in settings.items())


def public_ports(services):
    ports = [(name, port) for name, service in services.items() for port in service.get("ports", [])]
    return [(name, port["target"]) for name, port in ports if port.get("host_ip") != "127.0.0.1"]


def on_host(service, path):
    """The file that a container sees at `path`."""
    [mount] = [mount for mount in service["volumes"] if Path(path).is_relative_to(mount["target"])]
    return Path(mount["source"]) / Path(path).relative_to(mount["target"])


def start_hub(machine, services):
    """Starts Postgres and the hub, and gives the invite to a new room."""
    image, postgres = Image(), services["postgres"]["environment"]
    machine.start_postgres(postgres["POSTGRES_USER"], postgres["POSTGRES_PASSWORD"])
    run(*services["postgres"]["healthcheck"]["test"][1:])
    env = image.env | services["hub"]["environment"]
    assert [volume["target"] for volume in services["hub"]["volumes"]] == [image.volume]
    own_directory(image.volume, image.account)
    machine.start_hub(image.argv, env, image.account)
    return run("roomhub", "admin", "rooms", "create", "workshop", env=env, **image.account)


@pytest.mark.parametrize("secret", SECRETS)
def test_no_secret_has_a_default(checkout, secret):
    add_settings(checkout, **{secret: ""})
    refused = attempt("docker-compose", "config", cwd=checkout)
    assert refused.returncode != 0
    assert secret in refused.stderr and "make-env.sh" in refused.stderr


def test_secrets_are_private_distinct_and_never_replaced(checkout):
    file = checkout / ".env"
    written = file.read_text()
    values = dict(line.split("=") for line in written.splitlines() if not line.startswith("#"))
    assert len({values[secret] for secret in SECRETS}) == len(SECRETS)
    assert file.stat().st_mode & 0o777 == 0o600
    assert attempt(checkout / "deploy/compose/make-env.sh").returncode == 1
    assert file.read_text() == written


def test_members_talk_and_prometheus_watches(checkout, machine):
    add_settings(checkout, POSTGRES_PASSWORD="as typed: p@ss/w#rd%")
    services = services_of(checkout)
    assert public_ports(services) == [("hub", 8470)]
    machine.converse(start_hub(machine, services))
    in_container = {"env": Image().env | services["hub"]["environment"], **Image().account}
    assert run("roomhub", "backup", "-", errors="replace", **in_container)

    prometheus = services["prometheus"]
    flags = dict(flag.split("=") for flag in prometheus["command"])
    flags["--config.file"] = on_host(prometheus, flags["--config.file"])
    flags["--storage.tsdb.path"] = machine.scratch / on_host(prometheus, flags["--storage.tsdb.path"])
    machine.start("prometheus", ["prometheus", *(f"{flag}={value}" for flag, value in flags.items())], port=9090)
    eventually("Prometheus to start", lambda: "Server is ready" in machine.log("prometheus"))

    provisioned = on_host(services["grafana"], "/etc/grafana/provisioning/datasources/prometheus.yml")
    [source] = yaml.safe_load(provisioned.read_text())["datasources"]
    eventually("a scrape", lambda: '"1"]' in get(f"{source['url']}/api/v1/query?query=roomhub_posts_total"))


def test_grafana_is_shown_the_dashboards(checkout):
    grafana = services_of(checkout)["grafana"]
    provisioned = on_host(grafana, "/etc/grafana/provisioning/dashboards/roomhub.yml")
    [provider] = yaml.safe_load(provisioned.read_text())["providers"]
    uids = [json.loads(file.read_text())["uid"] for file in on_host(grafana, provider["options"]["path"]).iterdir()]
    assert sorted(uids) == ["roomhub-fan-out", "roomhub-service", "roomhub-store"]
    assert on_host(grafana, grafana["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"]).is_file()


def test_with_tls_members_talk_through_the_proxy_alone(checkout, machine):
    files = "docker-compose.yml:deploy/compose/tls.yml"
    add_settings(checkout, COMPOSE_FILE=files, ROOMHUB_PUBLIC_URL=f"https://{HOST}", TLS_PEM="/run/given.pem")
    services = services_of(checkout)
    assert public_ports(services) == [("proxy", 443)]

    proxy = services["proxy"]
    Path("/run/secrets").mkdir()
    machine.certify(Path("/run/secrets") / proxy["secrets"][0]["target"])
    run("ip", "address", "add", services["hub"]["networks"]["edge"]["ipv4_address"], "dev", "lo")
    machine.start_proxy(on_host(proxy, "/usr/local/etc/haproxy/haproxy.cfg"), proxy["environment"])
    machine.converse(start_hub(machine, services))
