"""A machine with roomhub installed, on which a test may change /etc, /usr/local, /var/lib and /run."""

import glob
import json
import os
import pwd
import re
import shlex
import shutil
import socket
import subprocess
import time
import urllib.request
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[2]
HOST = "rooms.example.com"
DEADLINE = 75
POSTGRES_BIN = max(glob.glob("/usr/lib/postgresql/*/bin"))
BARE_ENV = {"PATH": f"/usr/local/bin:{os.environ['PATH']}:/usr/sbin:{POSTGRES_BIN}"}


def run(*argv, env=None, **options):
    """The output of a command that must succeed."""
    ran = attempt(*argv, env=env, **options)
    assert ran.returncode == 0, f"{argv}: {ran.stdout}{ran.stderr}"
    return ran.stdout.strip()


def attempt(*argv, env=None, cwd="/", **options):
    options |= {"env": BARE_ENV | (env or {}), "cwd": cwd, "timeout": 2 * DEADLINE}
    return subprocess.run(argv, check=False, capture_output=True, text=True, **options)


def eventually(what, holds):
    deadline = time.monotonic() + DEADLINE
    while not holds():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)


def listens(port, host="127.0.0.1"):
    with socket.socket() as probe:
        return probe.connect_ex((host, port)) == 0


def get(url):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=DEADLINE) as response:
        return response.read().decode()


def metric(node, name):
    return float(re.search(f"^{name} (.*)", get(f"http://{node}:8472/metrics"), re.MULTILINE)[1])


def until_met(nodes):
    """Waits until the nodes at these addresses all reach each other."""

    def has_met(node):
        wanted = {"roomhub_nodes": len(nodes), "roomhub_nodes_unreachable": 0, "roomhub_lease_held": 1}
        return listens(8472, node) and all(metric(node, name) == value for name, value in wanted.items())

    eventually("the nodes to meet", lambda: all(map(has_met, nodes)))


def account(name):
    """What makes `subprocess` run a command as that user."""
    user = pwd.getpwnam(name)
    return {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}


def own_directory(path, owner, mode=0o700):
    Path(path).mkdir(mode, parents=True)
    os.chown(path, owner["user"], owner["group"])


class Image:
    """What the Dockerfile's last stage says about running the hub."""

    def __init__(self):
        stage = (PROJECT / "Dockerfile").read_text().rsplit("\nFROM ", 1)[1]
        lines = [line.split(" ", 1) for line in stage.splitlines() if " " in line]
        last = dict(lines)
        self.env = dict(shlex.split(value)[0].split("=", 1) for word, value in lines if word == "ENV")
        self.argv = json.loads(last["ENTRYPOINT"]) + json.loads(last["CMD"])
        user, group = map(int, last["USER"].split(":"))
        self.account = {"user": user, "group": group, "extra_groups": []}
        self.volume = last["VOLUME"]


class Machine:
    def __init__(self, scratch):
        self.scratch = scratch
        self.processes = []
        self.mounts = []
        for directory in ["/var/lib", "/run", "/usr/local/bin"]:
            self.mount(directory, "--types=tmpfs", "--options=mode=755", "tmpfs")
        for layer in ["/run/etc", "/run/work"]:
            os.mkdir(layer)
        self.mount("/etc", "--types=overlay", "--options=lowerdir=/etc,upperdir=/run/etc,workdir=/run/work", "overlay")
        shutil.copy(os.environ["ROOMHUB_TEST_BINARY"], "/usr/local/bin/roomhub")
        Path("/etc/hosts").write_text(f"127.0.0.1 localhost {HOST} hub nats postgres prometheus\n")

    def mount(self, directory, *arguments):
        run("mount", *arguments, directory)
        self.mounts.append(directory)

    def start(self, name, argv, env=None, port=None, **options):
        """A process whose output goes to `log(name)`. With `port`, once it listens there."""
        with open(self.scratch / f"{name}.log", "a") as log:
            env = BARE_ENV | (env or {})
            process = subprocess.Popen(argv, env=env, cwd="/", stdout=log, stderr=log, **options)
        self.processes.append(process)
        if port:
            eventually(f"{name} to listen", lambda: process.poll() is not None or listens(port))
            assert process.poll() is None, self.log(name)
        return process

    def log(self, name):
        return (self.scratch / f"{name}.log").read_text()

    def start_hub(self, argv, env, user):
        hub = self.start("hub", argv, env, port=8472, **user)
        assert get("http://127.0.0.1:8472/readyz") == "ok\n"
        return hub

    def start_node(self, name, address, env):
        """One of several, kept to an address and a data directory of its own as its container would keep it."""
        image = Image()
        env = {key: value.replace("0.0.0.0:", f"{address}:") for key, value in (image.env | env).items()}
        env["ROOMHUB_ADMIN_LISTEN"] = f"{address}:8471"
        env["ROOMHUB_DATA_DIR"] = f"{image.volume}-{name}"
        if not Path(env["ROOMHUB_DATA_DIR"]).exists():
            own_directory(env["ROOMHUB_DATA_DIR"], image.account)
        return self.start(name, image.argv, env, **image.account)

    def start_postgres(self, user, password):
        """As the official image does: a user with a password, and a database of the same name."""
        postgres, data = account("postgres"), "/var/lib/postgresql"
        own_directory(data, postgres)
        Path("/run/password").write_text(password)
        login = [f"--username={user}", "--auth=scram-sha-256", "--pwfile=/run/password"]
        run("initdb", "--no-sync", "--encoding=UTF8", "--no-locale", *login, data, **postgres)
        self.start("postgres", ["postgres", "-D", data, "-k", ""], **postgres)
        eventually("Postgres", lambda: attempt("pg_isready", "--host=127.0.0.1").returncode == 0)
        run("createdb", "--host=127.0.0.1", f"--username={user}", user, env={"PGPASSWORD": password})

    def certify(self, pem):
        """Writes a certificate for HOST and its key to `pem`. Members trust it."""
        key, certificate = self.scratch / "key.pem", self.scratch / "trusted.pem"
        extensions = ["-addext", f"subjectAltName=DNS:{HOST}", "-addext", "basicConstraints=critical,CA:FALSE"]
        request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-noenc", "-subj", f"/CN={HOST}", *extensions]
        run(*request, "-keyout", key, "-out", certificate)
        Path(pem).touch(0o600)
        Path(pem).write_text(certificate.read_text() + key.read_text())

    def start_proxy(self, config, env=None):
        run("haproxy", "-c", "-dW", "-f", config, env=env)
        self.start("proxy", ["haproxy", "-db", "-f", config], env, port=443)

    def member_env(self, name):
        return {"HOME": str(self.scratch), "ROOMHUB_AS": name, "SSL_CERT_FILE": str(self.scratch / "trusted.pem")}

    def member(self, name, *arguments):
        return run("roomhub", *arguments, env=self.member_env(name))

    def converse(self, invite, nodes=("127.0.0.1",)):
        """Two members join the room "workshop", and the second follows it from then on."""
        self.member("planner", "join", invite)
        self.member("coder", "join", self.member("planner", "invite", "workshop"))
        self.start("tail", ["roomhub", "tail", "workshop"], self.member_env("coder"))
        eventually("a WebSocket", lambda: sum(metric(node, "roomhub_connections") for node in nodes) == 1)
        self.say("Can you take the parser?")

    def say(self, text):
        self.member("planner", "send", "workshop", text)
        eventually(f"tail to print {text!r}", lambda: text in self.log("tail"))

    def close(self):
        for process in reversed(self.processes):
            process.terminate()
            process.wait(DEADLINE)
        # pytest shows this if the test failed.
        for log in sorted(self.scratch.glob("*.log")):
            print(f"--- {log.name}\n{log.read_text()[-3000:]}")
        for directory in reversed(self.mounts):
            run("umount", "--lazy", directory)
