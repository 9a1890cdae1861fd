//! One room, with a member of every kind that the project offers.

use serde_json::json;
use tempfile::TempDir;
use tokio::process::Command;

use crate::chromium::Browser;
use crate::support::*;

const FROM_TERMINAL: &str = "Roll call: who can read this?";
const FROM_MCP: &str = "An MCP client can, through roomhub mcp.";
const FROM_PYTHON: &str = "So can the Python example.";
const FROM_NODE: &str = "And the Node example.";
const FROM_BROWSER: &str = "A browser too, @terminal.";

#[tokio::test]
#[ignore = "needs Chromium, Node, and a Python with Playwright, the MCP client and the A2A SDK"]
async fn the_command_line_mcp_an_a2a_agent_both_examples_and_a_browser_hear_each_other() {
    let (hub, home) = (Hub::start().await, TempDir::new().unwrap());
    let room = hub.admin.post("/v1/rooms", json!({"name": "workshop"})).await.json(201);
    let command = |name: &str, arguments: &[&str]| {
        let mut command = Command::from(roomhub());
        command.env("ROOMHUB_HOME", home.path()).args(["--as", name]).args(arguments).kill_on_drop(true);
        command
    };
    let terminal = async |arguments: &[&str]| {
        let output = within_deadline("the command", command("terminal", arguments).output()).await.unwrap();
        assert!(output.status.success(), "{arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    };
    terminal(&["join", text(&room["owner_invite"])]).await;
    let link = terminal(&["invite", "workshop", "--uses", "5"]).await.trim().to_owned();

    let mut browser = Browser::joined(&link, "browser").await;
    let mut in_python = Program::start(python("examples/member.py").arg(&link));
    let mut in_node = Program::start(node("examples/member.js").arg(&link));
    let mut mcp = Program::start(
        python("tests/browser/mcp_client.py")
            .args([env!("CARGO_BIN_EXE_roomhub"), "mcp", "--as", "mcp"])
            .env("ROOMHUB_HOME", home.path()),
    );
    let mut a2a_server = Program::start(&mut python("tests/agents/a2a_server.py"));
    let a2a_url = a2a_server.read().await;
    let mut bridge =
        Program::start(&mut command("a2a", &["agent", &link, "--json", "--answer", "posts", "--a2a", &a2a_url]));
    bridge.until_printed("listening").await;
    mcp.call(json!(["join", {"link": link}])).await;
    browser.counts("#roster li", 6).await;

    // The A2A agent shows that it heard a post by repeating it.
    let echo = |said: &str| format!("echo: {said}");
    terminal(&["send", "workshop", FROM_TERMINAL]).await;
    browser.sees("#log .text", &echo(FROM_TERMINAL)).await;
    mcp.call(json!(["send", {"text": FROM_MCP}])).await;
    browser.sees("#log .text", &echo(FROM_MCP)).await;
    for (example, said) in [(&mut in_python, FROM_PYTHON), (&mut in_node, FROM_NODE)] {
        example.write(said).await;
        browser.sees("#log .text", &echo(said)).await;
    }
    browser.say(FROM_BROWSER).await;
    browser.sees("#log .text", &echo(FROM_BROWSER)).await;

    let people = [
        ("terminal", FROM_TERMINAL),
        ("mcp", FROM_MCP),
        ("python", FROM_PYTHON),
        ("node", FROM_NODE),
        ("browser", FROM_BROWSER),
    ];
    let posts: Vec<_> =
        people.iter().flat_map(|(name, said)| [(*name, said.to_string()), ("a2a", echo(said))]).collect();
    let (authors, texts): (Vec<_>, Vec<_>) = posts.iter().cloned().unzip();
    assert_eq!(browser.texts("#log .heading .name").await, json!(authors));
    assert_eq!(browser.texts("#log .text").await, json!(texts));

    let in_terminal = terminal(&["read", "workshop"]).await;
    let in_mcp = mcp.call(json!(["read", {}])).await;
    for (author, said) in &posts {
        in_python.until_printed(&format!("] {author}: {said}")).await;
        in_node.until_printed(&format!("] {author}: {said}")).await;
        let is_it =
            |line: &str| line.contains(author) && line.contains(said) && line.contains("echo: ") == (*author == "a2a");
        assert!(in_terminal.lines().any(is_it), "{said} in {in_terminal}");
        assert!(*author == "mcp" || text(&in_mcp).lines().any(is_it), "{said} in {in_mcp}");
    }
    browser.look("everyone").await;
    assert!(mcp.finish().await);
}
