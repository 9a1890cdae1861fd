"""docker-compose.yml as Compose resolves it, with each service but Grafana run as a native process."""

import json
import shutil
import urllib.parse
from pathlib import Path

import pytest
import yaml
from machine import HOST, PROJECT, Image, attempt, eventually, get, listens, metric, own_directory, run, until_met

SECRETS = ["ROOMHUB_MASTER_KEY", "ROOMHUB_ADMIN_TOKEN", "POSTGRES_PASSWORD", "NATS_PASSWORD", "GRAFANA_PASSWORD"]
NODES = ["node-1", "node-2", "node-3"]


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


def start_prometheus(machine, prometheus):
    flags = dict(flag.split("=") for flag in prometheus["command"])
    flags["--config.file"] = on_host(prometheus, flags["--config.file"])
    flags["--storage.tsdb.path"] = machine.scratch / on_host(prometheus, flags["--storage.tsdb.path"])
    machine.start("prometheus", ["prometheus", *(f"{flag}={value}" for flag, value in flags.items())], port=9090)
    eventually("Prometheus to start", lambda: "Server is ready" in machine.log("prometheus"))


def start_cluster(machine, services):
    """Starts the nodes all at once, with what they need. Gives their addresses, and the processes, by name."""
    postgres, nats, balancer = services["postgres"]["environment"], services["nats"], services["balancer"]
    machine.start_postgres(postgres["POSTGRES_USER"], postgres["POSTGRES_PASSWORD"])
    processes = {"nats": machine.start("nats", command_of(nats), nats["environment"], port=4222)}
    addresses = {name: services[name]["networks"]["nodes"]["ipv4_address"] for name in NODES}
    for name, address in addresses.items():
        run("ip", "address", "replace", address, "dev", "lo")
        with open("/etc/hosts", "a") as hosts:
            hosts.write(f"{address} {name}\n")
        assert services[name]["environment"]["ROOMHUB_TRUSTED_PROXY"] == balancer["networks"]["nodes"]["ipv4_address"]
    processes |= {name: machine.start_node(name, addresses[name], services[name]["environment"]) for name in NODES}
    until_met(NODES)

    run(*command_of(balancer), "-c", "-dW", env=balancer["environment"])
    # Here it shares its network with the nodes, whose ports it would otherwise take.
    for file in on_host(balancer, "/usr/local/etc/haproxy").iterdir():
        file.write_text(
            file.read_text().replace("bind :8471", "bind 127.0.0.1:8471").replace('bind ":', 'bind "127.0.0.1:')
        )
    machine.start("balancer", [*command_of(balancer), "-db"], balancer["environment"], port=8471)
    return addresses, processes


def command_of(service):
    return [on_host(service, word) if word.startswith("/") else word for word in service["command"]]


def admin(services, *arguments):
    """Through the balancer."""
    token = services["node-1"]["environment"]["ROOMHUB_ADMIN_TOKEN"]
    return run(
        "roomhub", "admin", *arguments, env={"ROOMHUB_ADMIN_URL": "http://127.0.0.1:8471", "ROOMHUB_ADMIN_TOKEN": token}
    )


def values_of(query):
    answer = json.loads(get(f"http://prometheus:9090/api/v1/query?{urllib.parse.urlencode({'query': query})}"))
    return [float(series["value"][1]) for series in answer["data"]["result"]]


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

    start_prometheus(machine, services["prometheus"])
    provisioned = on_host(services["grafana"], "/etc/grafana/provisioning/datasources/prometheus.yml")
    [source] = yaml.safe_load(provisioned.read_text())["datasources"]
    eventually("a scrape", lambda: '"1"]' in get(f"{source['url']}/api/v1/query?query=roomhub_posts_total"))


def test_each_profile_has_its_own_services(checkout):
    shared = {"postgres", "grafana"}
    assert set(services_of(checkout)) == {"hub", "prometheus", *shared}
    by_flag = run("docker-compose", "--profile=cluster", "config", "--services", cwd=checkout).split()
    assert set(by_flag) == {*NODES, "nats", "balancer", "cluster-prometheus", *shared}


def test_grafana_is_shown_the_dashboards(checkout):
    grafana = services_of(checkout)["grafana"]
    provisioned = on_host(grafana, "/etc/grafana/provisioning/dashboards/roomhub.yml")
    [provider] = yaml.safe_load(provisioned.read_text())["providers"]
    uids = [json.loads(file.read_text())["uid"] for file in on_host(grafana, provider["options"]["path"]).iterdir()]
    assert sorted(uids) == ["roomhub-cluster", "roomhub-fan-out", "roomhub-service", "roomhub-store"]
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


def test_three_nodes_are_balanced_watched_and_restarted_in_turn(checkout, machine):
    add_settings(checkout, COMPOSE_PROFILES="cluster", NATS_PASSWORD="12k34e5")
    services = services_of(checkout)
    assert public_ports(services) == [("balancer", 8470)]
    assert len({services[name]["volumes"][0]["source"] for name in NODES}) == 3
    addresses, processes = start_cluster(machine, services)
    config = checkout / "deploy/prometheus/cluster.yml"
    config.write_text(config.read_text().replace("15s", "1s"))
    start_prometheus(machine, services["cluster-prometheus"])
    assert services["cluster-prometheus"]["networks"]["default"]["aliases"] == ["prometheus"]

    stranger = services["node-1"]["environment"] | {"ROOMHUB_NATS_URL": "nats://nats", "ROOMHUB_LISTEN": "127.0.0.1:0"}
    refused = attempt("roomhub", "serve", "--data-dir=/run/stranger", "--admin-listen=127.0.0.1:0", env=stranger)
    assert "authorization violation" in refused.stderr

    machine.converse(admin(services, "rooms", "create", "workshop"), NODES)

    def until_answering(awaited):
        def none_is_left():
            nodes = json.loads(admin(services, "nodes", "--json"))["items"]
            awaited.difference_update(node["name"] for node in nodes if node["answered"])
            return not awaited

        eventually(f"the balancer to use {awaited}", none_is_left)

    until_answering(set(NODES))

    dashboard = json.loads((checkout / "deploy/grafana/dashboards/cluster.json").read_text())
    queries = {panel["title"]: panel["targets"][0]["expr"] for panel in dashboard["panels"]}

    def panel(title):
        return values_of(
            queries[title].replace("$instance", ".+").replace("$__rate_interval", "1m").replace("$__range", "1m")
        )

    eventually("every panel to have data", lambda: all(map(panel, queries)) and len(panel("Rooms by node")) == 3)
    eventually("the panels' figures", lambda: (panel("Nodes"), panel("Rooms owned")) == ([3], [1]))

    def shows_traffic():
        machine.say(f"Tick {metric('node-1', 'roomhub_nats_sent_bytes_total')}")
        return all(sum(panel(title)) > 0 for title in ["Forwarded commands", "Sent over NATS", "Posts stored by node"])

    eventually("the panels to show traffic", shows_traffic)
    eventually("no alert to be pending", lambda: values_of('ALERTS{severity="critical"}') == [])

    for name in NODES:
        processes[name].terminate()
        machine.say(f"While {name} stops")
        assert processes[name].wait() == 0
        machine.start_node(name, addresses[name], services[name]["environment"])
        until_met(NODES)
        until_answering({name})
    assert [machine.log("tail").count(f"While {name} stops") for name in NODES] == [1, 1, 1]

    processes["nats"].kill()
    eventually("an alert for each node", lambda: len(values_of('ALERTS{alertname="RoomhubNatsLost"}')) == 3)


def test_with_tls_the_balancer_takes_the_proxys_place(checkout, machine):
    files = "docker-compose.yml:deploy/compose/tls.yml"
    add_settings(checkout, COMPOSE_FILE=files, ROOMHUB_PUBLIC_URL=f"https://{HOST}", TLS_PEM="/run/given.pem")
    add_settings(checkout, COMPOSE_PROFILES="cluster")
    services = services_of(checkout)
    assert public_ports(services) == [("balancer", 443)]

    Path("/run/secrets").mkdir()
    machine.certify(Path("/run/secrets") / services["balancer"]["secrets"][0]["target"])
    start_cluster(machine, services)
    machine.converse(admin(services, "rooms", "create", "workshop"), NODES)
    assert not listens(8470)
