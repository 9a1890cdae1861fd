"""The unit's command behind the proxy, installed by the commands in the docs. systemd only checks the unit."""

import configparser
import http.client
import re
import shlex
import ssl

import pytest
from machine import DEADLINE, HOST, PROJECT, account, attempt, eventually, own_directory, run

UNIT = "/etc/systemd/system/roomhub.service"


class Service:
    def __init__(self, machine):
        docs = (PROJECT / "docs/deployment.md").read_text()
        commands = re.findall(r"^sudo ((?:useradd|install) .*)", docs, re.MULTILINE)
        # The machine already has the binary.
        for command in (command for command in commands if "target/release" not in command):
            run(*shlex.split(command), cwd=PROJECT)
        unit = configparser.ConfigParser(interpolation=None)
        unit.read(UNIT)
        self.machine, self.settings = machine, unit["Service"]
        self.account = account(self.settings["User"])
        self.state = f"/var/lib/{self.settings['StateDirectory']}"
        own_directory(self.state, self.account, int(self.settings["StateDirectoryMode"], 8))
        machine.certify("/etc/haproxy/roomhub.pem")
        machine.start_proxy("/etc/haproxy/haproxy.cfg")

    def start(self, **env):
        return self.machine.start_hub(shlex.split(self.settings["ExecStart"]), env, self.account)

    def create_room(self):
        return run("roomhub", "admin", "--data-dir", self.state, "rooms", "create", "workshop", **self.account)

    def status_of(self, path, source="127.0.0.1", headers=None):
        trust = ssl.create_default_context(cafile=self.machine.scratch / "trusted.pem")
        connection = http.client.HTTPSConnection(HOST, context=trust, source_address=(source, 0))
        connection.request("GET", path, headers=headers or {})
        with connection.getresponse() as response:
            return response.status


@pytest.fixture
def service(machine):
    return Service(machine)


def test_systemd_finds_nothing_wrong_with_the_unit(service):
    # An unknown key or a bad value is only a remark.
    verified = attempt("systemd-analyze", "verify", UNIT)
    assert (verified.returncode, verified.stdout, verified.stderr) == (0, "", "")
    run("systemd-analyze", "security", "--offline=true", "--threshold=20", UNIT)


def test_members_talk_over_https_and_wss_and_through_a_restart(machine, service):
    hub = service.start()
    invite = service.create_room()
    assert invite.startswith(f"https://{HOST}/")
    machine.converse(invite)

    hub.terminate()
    assert hub.wait(DEADLINE) == 0
    service.start()
    machine.say("Are you still there?")
    assert machine.log("tail").count("Can you take the parser?") == 1


def test_the_proxy_logs_no_invite_and_serves_nothing_of_the_operators(machine, service):
    service.start()
    path = service.create_room().removeprefix(f"https://{HOST}")
    assert service.status_of(path) == 200
    eventually("the request to be logged", lambda: "/i/- 200" in machine.log("proxy"))
    assert path.rsplit("/", 1)[1] not in machine.log("proxy")
    assert [service.status_of(path) for path in ["/metrics", "/console", "/v1/rooms"]] == [404, 404, 404]


def test_each_client_has_its_own_limit_whatever_address_it_claims(service):
    service.start(ROOMHUB_ADDRESS_RATE="1")
    path = service.create_room().removeprefix(f"https://{HOST}")
    claims = ({"X-Forwarded-For": f"127.0.1.{number}"} for number in range(200))
    assert any(service.status_of(path, "127.0.0.2", claim) == 429 for claim in claims)
    assert [service.status_of(path, "127.0.0.3") for _ in range(5)] == [200] * 5


def test_the_proxy_outlasts_the_longest_wait(machine, service):
    service.start()
    machine.member("planner", "join", service.create_room())
    machine.member("planner", "read", "workshop")
    machine.member("planner", "--retry-seconds=0", "read", "workshop", "--wait=60")
    assert " 504 " not in machine.log("proxy")
