"""What an operator does at the console, and must then see.

    python scenarios.py SCENARIO SCENE

browser.rs runs it. SCENE is JSON: the admin listener's `url`, a `token`, and what was put in the hub beforehand.
"""

import json
import re
import statistics
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from driver import DESKTOP, PHONE, console
from playwright.sync_api import expect


class BlankPage(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        self.wfile.write(b"<!doctype html><body>another site")


def signing_in(c, scene):
    c.page.goto(c.url)
    for wrong in ("not-the-token", "tökén…"):
        c.submit_token(wrong)
        expect(c.page.get_by_role("alert")).to_contain_text("does not accept this token")
        assert c.page.evaluate("sessionStorage.length") == 0
    c.submit_token(f" Bearer {scene['token']} ")
    c.sees("Overview")
    c.page.reload()
    c.sees("Overview")
    assert c.page.evaluate("localStorage.length") == 0

    site = ThreadingHTTPServer(("127.0.0.1", 0), BlankPage)
    threading.Thread(target=site.serve_forever, daemon=True).start()
    other = c.page.context.new_page()
    # The first is another site, and the second the same site on another port.
    for host in ("localhost", "127.0.0.1"):
        other.goto(f"http://{host}:{site.server_port}/")
        with other.expect_event("framenavigated") as framed:
            other.evaluate("src => document.body.append(Object.assign(document.createElement('iframe'), {src}))", c.url)
        assert framed.value.url.startswith("chrome-error:"), framed.value.url
        with_token = """({url, token}) => fetch(url + '/v1/rooms', {
            method: 'POST', headers: {authorization: 'Bearer ' + token}, body: '{"name": "forged"}',
        }).then(() => 'answered', () => 'blocked')"""
        assert other.evaluate(with_token, scene) == "blocked"
        other.set_content(f"""<form method=post enctype=text/plain action="{c.url}/v1/rooms">
            <input name='{{"name": "forged' value='"}}'><button>Go</button></form>""")
        with other.expect_response(f"{c.url}/v1/rooms") as posted:
            other.get_by_role("button").click()
        assert posted.value.status == 403
    other = c.page.context.new_page()
    other.goto(f"{c.url}/console")
    expect(other.get_by_role("button", name="Sign in")).to_be_visible()

    c.sign_out()
    assert c.page.evaluate("sessionStorage.length") == 0

    # The policy is in force, and a violation of it would not go unnoticed here.
    markup = "() => { try { document.body.innerHTML = '<b>x</b>' } catch (error) { return error.name } }"
    assert c.page.evaluate(markup) == "TypeError"
    c.page.evaluate("document.head.append(Object.assign(document.createElement('style'), {textContent: '*{}'}))")
    while len(c.faults) < 2:
        c.page.wait_for_timeout(50)
    assert sorted(c.faults) == ["violation of require-trusted-types-for", "violation of style-src-elem"], c.faults
    c.faults.clear()


def room_life(c, scene):
    c.sign_in("rooms")
    c.sees("No rooms yet")

    keys = c.page.keyboard
    keys.press("Tab")
    expect(c.button("New room")).to_be_focused()
    keys.press("Enter")
    keys.press("Escape")
    expect(c.button("New room")).to_be_focused()
    keys.press("Enter")
    keys.type("standup\t\t")
    c.dialog.get_by_role("radio", name="default").press("ArrowDown")
    keys.press("Enter")
    invite = c.page.request.get(c.take_secret(), headers={"Accept": "application/json"}).json()
    [room] = c.api("/rooms")["items"]
    assert (invite["did"], room["name"], room["policy"]["lifetime"]) == (room["did"], "standup", "ephemeral"), room

    c.button("New room").click()
    c.answer("Create room", {"Name": "x" * 129})
    expect(c.dialog.get_by_role("alert")).to_contain_text("128")
    c.answer("Create room", {"Name": "workshop", "Topic": "Parsers"})
    c.take_secret()
    c.page.get_by_label("Search").fill("PARS")
    expect(c.row("standup")).to_have_count(0)
    c.page.reload()
    expect(c.row("")).to_have_count(1)
    c.follow("workshop")

    c.follow("Invites")
    c.button("New invite").click()
    c.answer("Create invite", {"Uses": "77"})
    assert "/i/" in c.take_secret()
    invite = c.main.locator("tr", has=c.page.get_by_role("cell", name="77", exact=True))
    invite.get_by_role("button", name="Revoke").click()
    c.answer("Revoke")
    expect(c.row("")).to_have_count(1)

    c.follow("Settings")
    path = "/rooms/" + c.api("/rooms?q=workshop")["items"][0]["id"]
    c.page.get_by_label("Keep entries for").fill("1.5")
    c.page.get_by_label("Name", exact=True).fill("atelier")
    c.page.get_by_label("Topic").fill("")
    c.page.get_by_label("Loop limit").fill("0")
    c.api(path, {"join": "open"}, "PATCH")
    c.button("Save settings").click()
    expect(c.page).to_have_title("atelier · roomhub")
    room = c.api(path)
    assert (room["retention_seconds"], room["topic"], room["limits"]["loop_limit"]) == (129_600, None, 0), room
    assert room["policy"]["join"] == "open", "a setting that was not edited is left alone"

    for verb, state in (("Suspend", "Suspended"), ("Resume", "Active")):
        c.button(f"{verb} room").click()
        c.answer(verb)
        c.sees(state)
    c.button("Close room").click()
    c.answer("Close", {"Type close to confirm": "no"})
    expect(c.dialog).to_contain_text("Nothing was changed")
    assert not c.api(path)["closed"]
    c.answer("Close", {"Type close to confirm": "Close "})
    expect(c.page.get_by_label("Topic")).to_be_disabled()
    c.button("Delete room").click()
    c.answer("Delete", {"Type delete to confirm": "delete"})
    expect(c.row("")).to_have_text([re.compile("standup")])
    c.open(path[1:])
    c.sees("There is no such room")


def moderation(c, scene):
    c.sign_in(f"rooms/{scene['room']}/requests")
    c.button("Approve coder").click()
    c.button("Deny stranger").click()
    c.sees("Nobody is waiting")

    c.follow("Members")
    c.button("Add member").click()
    c.answer("Add", {"DID": scene["newcomer"], "Name": "tester"})
    c.button("Details tester").click()
    c.answer("Edit")
    c.dialog.get_by_label("Role").select_option("admin")
    c.answer("Save")
    expect(c.row("tester")).to_contain_text("admin")
    expect(c.button("Details tester")).to_be_focused()

    c.button("Details coder").click()
    c.answer("Mute")
    c.answer("Mute", {"Mute for": "2"})
    expect(c.row("coder")).to_contain_text("Muted")
    c.button("Details coder").click()
    expect(c.dialog).to_contain_text("in 2 hours")
    c.answer("Unmute")
    expect(c.row("coder")).not_to_contain_text("Muted")

    c.button("Details planner").click()
    c.answer("Remove")
    c.answer("Remove")
    expect(c.dialog.get_by_role("alert")).to_contain_text("owner")
    c.answer("Cancel")
    c.button("Details coder").click()
    c.answer("Remove")
    c.dialog.get_by_role("radio", name="ban They stay out").check()
    c.answer("Remove")
    expect(c.row("coder")).to_have_count(0)
    c.follow("Bans")
    c.button("Lift ban").click()
    c.sees("Nobody is banned")

    c.follow("Log")
    expect(c.row("").first).to_contain_text("The operator lifted the ban on coder")
    expect(c.row("")).to_have_count(50)
    c.row("post 60.").get_by_role("button", name="Redact").click()
    c.answer("Redact")
    c.sees("A post that was redacted")
    expect(c.row("post 60.")).to_have_count(0)
    numbers = c.main.locator("td.number").all_inner_texts()
    c.button("Next").click()
    c.sees("created the room")
    numbers += c.main.locator("td.number").all_inner_texts()
    last = c.api(f"/rooms/{scene['room']}")["last_seq"]
    assert numbers == [str(seq) for seq in range(last, 0, -1)], numbers
    with c.page.expect_download() as download:
        c.button("Export").click()
    assert json.loads(download.value.path().read_text().splitlines()[-1])["head"]["seq"] == last

    c.follow("Settings")
    c.follow("What operators did to this room")
    expect(c.row("").first).to_contain_text("Export messages")
    assert not re.search(r"(GET|PUT|POST|DELETE) /v1", c.main.inner_text()), "every action is put in words"


def tracing(c, scene):
    c.sign_in(f"rooms/{scene['room']}")
    expect(c.row("coder")).to_contain_text("ConnectedUp to date")
    expect(c.row("reviewer")).to_contain_text(re.compile(r"Push failing.*\d behind"))

    c.follow("Log")
    c.row("Ship it.").get_by_role("link", name="Trace").click()
    c.sees("Stored as entry")
    states = {"planner": "Author", "coder": "Delivered", "reviewer": "Pending", "latecomer": "Before joining"}
    for name, state in states.items():
        expect(c.row(name).locator(".badge")).to_have_text(state)
    expect(c.row("reviewer")).to_contain_text(scene["error"])

    for message_id, verdict in ((scene["refused"], "not_a_member"), ("never sent", "Not found")):
        c.page.get_by_label("Message id").fill(message_id)
        c.page.keyboard.press("Enter")
        c.sees(verdict)
    c.page.go_back()
    c.sees("Refused.")


def tenants_and_tokens(c, scene):
    c.sign_in("tenants")
    c.button("New tenant").click()
    c.answer("Create tenant", {"Id": "acme", "Rooms": "5", "Storage": "2"})
    c.button("Edit acme").click()
    c.answer("Save", {"Rooms": "1"})
    expect(c.row("acme")).to_contain_text("0 of 1")
    quotas = c.api("/tenants/acme")["quotas"]
    assert quotas == {"max_rooms": 1, "max_members": None, "post_rate": None, "max_bytes": 2 * 2**30}, quotas

    c.follow("Tokens")
    c.button("New token").click()
    c.dialog.get_by_role("checkbox", name="write").check()
    c.answer("Create token", {"Name": "provisioner", "Tenant": "acme"})
    writer = c.take_secret()
    c.button("New token").click()
    c.answer("Create token", {"Name": "viewer", "Tenant": "acme", "Expires after": "3"})
    reader = c.take_secret()
    expect(c.row("viewer")).to_contain_text("in 3 days")
    c.sign_out()

    c.sign_in("rooms", writer)
    c.sees("No rooms yet")
    c.button("New room").click()
    c.answer("Create room", {"Name": "first"})
    c.take_secret()
    c.button("New room").click()
    c.answer("Create room", {"Name": "second"})
    expect(c.dialog.get_by_role("alert")).to_contain_text(re.compile("quota|rooms"))
    c.open(f"rooms/{scene['room']}")
    c.sees("There is no such room")
    c.follow("Usage")
    expect(c.row("")).to_have_text([re.compile("acme.*1 of 1")])
    expect(c.main.get_by_role("button")).to_have_count(0)
    c.follow("Overview")
    expect(c.main.locator("dt")).to_have_text(["Rooms", "Members"])
    c.sign_out()

    c.sign_in("rooms", reader)
    expect(c.row("")).to_have_count(1)
    expect(c.button("New room")).to_have_count(0)
    c.follow("first")
    c.follow("Log")
    c.sees("messages scope")
    c.follow("Settings")
    expect(c.page.get_by_label("Topic")).to_be_disabled()
    expect(c.main.get_by_role("button")).to_have_text(["Copy", "Copy"])
    c.sign_out()

    c.sign_in("tokens", writer)
    c.button("Revoke provisioner").click()
    c.answer("Revoke")
    c.sees("no longer accepts your token")
    c.sign_in("audit")
    expect(c.row("Revoke a token")).to_contain_text("provisioner")
    c.page.get_by_label("Tenant").fill("acm")
    c.sees("No record matches")
    c.follow("Tenants")
    c.button("Delete acme").click()
    c.answer("Delete tenant", {"Type acme to confirm": "acme"})
    expect(c.row("")).to_have_text([re.compile("default")])


def live_and_failing(c, scene):
    c.sign_in()
    rooms = c.main.locator(".tiles dd").first
    expect(rooms).to_have_text("1")
    c.api("/rooms", {"name": "second"})
    expect(rooms).to_have_text("2")
    posts = c.main.locator("figure", has_text="Posts")
    expect(posts.locator("strong")).to_have_text(re.compile("[1-9]"))
    expect(posts.locator(".line")).to_have_attribute("d", re.compile("L"))

    c.page.route("**/v1/**", lambda route: route.abort())
    c.sees("Not live")
    c.page.unroute_all()
    expect(c.main.locator(".badge")).to_have_text("Live")

    held = []
    c.page.route("**/v1/rooms?*", lambda route: held.append(route))
    c.follow("Rooms")
    c.sees("Loading")
    while not held:
        c.page.wait_for_timeout(50)
    held[0].fulfill(status=502, body="<h1>Bad Gateway</h1>")
    c.sees("answered 502")
    c.page.unroute_all()
    c.button("Try again").click()
    expect(c.row("")).to_have_count(2)

    # The hub makes the room, and its answer is lost.
    c.page.route("**/v1/rooms", lambda route: (route.fetch(), route.abort()), times=1)
    c.button("New room").click()
    c.answer("Create room", {"Name": "third"})
    expect(c.dialog).to_contain_text("did not answer")
    c.answer("Create room")
    c.take_secret()
    assert len(c.api("/rooms?q=third")["items"]) == 1


def nodes(c, scene):
    c.sign_in(f"rooms/{scene['room']}")
    owner = c.api(f"/rooms/{scene['room']}")["node"]
    c.sees(f"on node {owner}")
    c.follow("Nodes")
    expect(c.row(owner)).to_contain_text("Serving")
    expect(c.row(owner).locator("td.number")).to_have_text("1")
    expect(c.row("It answered")).to_have_count(1)
    c.follow(owner)
    expect(c.main.get_by_label("Node")).to_have_value(owner)
    expect(c.row("standup")).to_have_count(1)
    c.main.get_by_label("Node").fill("another")
    c.sees("No room matches")

    token = c.api("/tokens", {"name": "customer", "tenant": "default", "scopes": ["read"]})["token"]
    c.sign_out()
    c.sign_in(f"rooms/{scene['room']}", token)
    c.sees("standup")
    expect(c.page.locator("body")).not_to_contain_text(re.compile("node", re.IGNORECASE))


def hostile_names(c, scene):
    shown = scene["name"].replace("\u202e", "\ufffd")
    room = f"rooms/{scene['room']}"
    c.sign_in()
    c.api(f"/{room}/invites", {})
    for viewport in (DESKTOP, PHONE):
        c.page.set_viewport_size(viewport)

        def check(place, width=viewport["width"]):
            expect(place).to_contain_text(shown)
            assert c.page.locator("main, dialog").locator("img, script").count() == 0
            assert "\u202e" not in c.page.locator("body").inner_text() + c.page.title()
            assert c.page.evaluate("document.documentElement.scrollWidth") <= width, c.page.url

        pages = {"Rooms": "rooms", "Tenants": "tenants", "Tokens": "tokens", "Audit log": "audit"}
        pages |= {tab: f"{room}/{tab.lower()}" for tab in ("Requests", "Members", "Log")}
        for table, address in pages.items():
            c.open(address)
            check(c.main.get_by_role("table", name=table, exact=True))
        c.main.get_by_role("link", name="Trace entry").click()
        check(c.main.get_by_role("table", name="Recipients"))
        c.follow("Members")
        c.button("Details").click()
        check(c.dialog)
        c.open(f"{room}/settings")
        c.button("Delete room").click()
        check(c.dialog)


def work(c, scene):
    shown = scene["name"].replace("\u202e", "\ufffd")
    c.sign_in(f"rooms/{scene['room']}/flows")
    for viewport in (PHONE, DESKTOP):
        c.page.set_viewport_size(viewport)
        c.follow("Flows")
        expect(c.row(shown)).to_contain_text("open")
        c.button("Details").click()
        expect(c.dialog.locator("tbody tr")).to_contain_text(["the host's word"])
        c.answer("Close")
        c.follow("Missions")
        expect(c.row(shown)).to_contain_text("needs a person")
        c.follow(shown)
        expect(c.main.locator(".tree .tree .tree")).to_contain_text(shown)
        c.sees("from state")
        assert c.page.locator("main").locator("img, script").count() == 0
        assert c.page.evaluate("document.documentElement.scrollWidth") <= viewport["width"]

    waiting = c.main.locator(".waiting")
    expect(waiting).to_contain_text(["two crates", "No member's profile fits", "may have had side effects"])
    for left, (item, verb) in zip(
        (2, 1, 0), (("two crates", "Approve"), ("p3", "Stop"), ("p4", "Let resume")), strict=True
    ):
        waiting.filter(has_text=item).get_by_role("button", name=verb).click()
        c.answer(verb, {"Note": "checked"})
        expect(waiting).to_have_count(left)
    c.follow("Log")
    c.sees("p4 cleared")


# From an act in the page to the frame that shows `text`.
TIMED = """async ([act, value, text]) => {
    const main = document.querySelector('main'), start = performance.now();
    if (act === 'open') location.hash = value;
    if (act === 'press') [...main.querySelectorAll('button')].find(button => button.textContent === value).click();
    if (act === 'search') {
        const input = Object.assign(main.querySelector('input'), {value});
        input.dispatchEvent(new Event('input', {bubbles: true}));
    }
    do await new Promise(requestAnimationFrame); while (!main.textContent.includes(text));
    return performance.now() - start;
}"""


def many_rooms(c, scene):
    c.sign_in("tokens")
    steps = {
        "open the list": ("open", "/rooms", "job-100000"),
        "next page": ("press", "Next", "job-099951"),
        "search, many match": ("search", "job-09", "job-099999"),
        "search, only the oldest matches": ("search", "job-000001", "job-000001"),
        "search, none matches": ("search", "no such room", "No room matches"),
        "open the overview": ("open", "/overview", "100,001"),
        "open the tenants": ("open", "/tenants", "Storage"),
    }
    rounds = [{name: c.page.evaluate(TIMED, list(step)) for name, step in steps.items()} for _ in range(7)]
    for name in steps:
        times = [each[name] for each in rounds]
        print(f"{name}: median {statistics.median(times):.0f} ms, slowest {max(times):.0f} ms")
    c.open("rooms?q=JOB-00001")
    expect(c.row("").get_by_role("link")).to_have_text([f"job-0000{n}" for n in range(19, 9, -1)])


if __name__ == "__main__":
    scene = json.loads(sys.argv[2])
    with console(scene) as operator:
        globals()[sys.argv[1]](operator, scene)
