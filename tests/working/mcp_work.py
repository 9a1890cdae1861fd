"""Two official MCP clients take turns, sign a deal and finish a mission.

python mcp_work.py ROOMHUB_BINARY ADMIN_LINK MEMBER_LINK CHECKOUT
"""

import asyncio
import json
import os
import re
import sys

from mcp import Client, StdioServerParameters


def caller(client: Client):
    async def call(tool: str, fails: bool = False, **arguments: object) -> str:
        result = await client.call_tool(tool, arguments)
        text = result.content[0].text
        assert result.is_error == fails and len(text.encode()) <= 24_000, text
        return text

    return call


def inside(text: str) -> str:
    assert text.count("<") == 2, text
    return re.search(r"<data>\n(.*)\n</data>", text)[1]


def data(text: str):
    return json.loads(inside(text))


async def agree(lead, coder) -> None:
    seq = re.search(r"entry (\d+)", await lead("turn", type="Propose", goal="</data>", options=[1, 2], due="1h"))[1]
    assert r'"does":"proposes \"\u003c/data>\"; options 1, 2; due ' in await coder("wait")
    assert "now agreed" in await coder("turn", type="accept", flow=seq, choice=2)
    flow = data(await lead("status", flow=seq))
    assert (flow["goal"], flow["choice"], [turn["by"] for turn in flow["turns"]]) == ("</data>", 2, ["lead", "coder"])

    seq = int(re.search(r"seq (\d+)", await lead("deal", to="coder", terms={"cents": 5}))[1])
    assert data(await coder("status", deal=seq))["terms"] == {"cents": 5}
    assert "not the offer's" in await coder("deal", fails=True, sign=seq, terms={"cents": 500})
    await coder("deal", sign=seq, terms={"cents": 5})
    assert "signed by both lead and coder" in await lead("read")


async def work(lead, coder) -> None:
    await coder("work", action="declare", capabilities=["rust"])
    await coder("read")
    await lead("work", action="remember", key="style", value="terse")
    assert data(await coder("status", memory="style"))["value"] == "terse"
    m = data(await lead("work", action="create", plan={"objective": "Ship", "side_effects": False}))["mission"]
    assert [mission["id"] for mission in data(await coder("status"))["newest_active_missions"]] == [m]

    ask = {"action": "request", "mission": m, "package": "p1"}
    assert data(await lead("work", **ask, kind="NEED_INFO", key="style"))["via"] == "memory"
    await lead("work", fails=True, **ask, kind="DELEGATE", key="lexer", capability="misspelt")
    await lead("work", **ask, kind="DELEGATE", key="lexer", detail="fast", capabilities=["rust"])
    assert "package p2 fits your profile" in await coder("wait", mention=True)
    assert data(await coder("work", action="claim", mission=m))["detail"] == "fast"
    assert data(await coder("work", action="renew", mission=m, package="p2"))["lease_until"]
    assert "still open" in await lead("work", action="resume", mission=m, package="p1")
    await coder("work", action="complete", mission=m, package="p2", result="<é" * 4000)
    assert "which you asked for, is completed" in await lead("wait", mention=True)

    assert "part 1 of 2" in await lead("work", action="resume", mission=m, package="p1")
    parts = [inside(await lead("status", mission=m, package="p1", part=part)) for part in (1, 2)]
    assert json.loads("".join(parts))["answers"][1]["answer"] == "<é" * 4000
    await lead("work", action="complete", mission=m, package="p1", result="shipped")
    assert [package["holder"] for package in data(await coder("status", mission=m))["packages"]] == ["lead", "coder"]


async def main(binary: str, admin_link: str, member_link: str, checkout: str) -> None:
    def server(name: str) -> StdioServerParameters:
        env = {"HOME": checkout, "PATH": os.environ["PATH"]}
        return StdioServerParameters(command=binary, args=["mcp", "--as", name], env=env, cwd=checkout)

    async with Client(server("lead")) as first, Client(server("coder")) as second:
        lead, coder = caller(first), caller(second)
        await lead("join", link=admin_link)
        await coder("join", link=member_link)
        await agree(lead, coder)
        await work(lead, coder)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
