// The console's frame: signs in, draws the navigation, and shows the page that the address's fragment names.

import { ApiError, credentials, forgetToken, hasToken } from "./api.js";
import { visible } from "./format.js";
import { can, identify, isHubWide, me } from "./session.js";
import { closeDialogs } from "./ui/dialog.js";
import { fill, h } from "./ui/dom.js";
import { button, empty, failed, loading, needsScope, noted, said } from "./ui/widgets.js";
import { auditPage } from "./views/audit.js";
import { nodesPage } from "./views/nodes.js";
import { overviewPage } from "./views/overview.js";
import { roomPage } from "./views/room/index.js";
import { roomsPage } from "./views/rooms.js";
import { signInPage } from "./views/sign-in.js";
import { tenantsPage } from "./views/tenants.js";
import { tokensPage } from "./views/tokens.js";

/** @import {Visit} from "./types.js" */
/** @import {Child} from "./ui/dom.js" */

/** @type {Record<string, (visit: Visit) => Child[] | Promise<Child[]>>} */
const SECTIONS = {
  overview: overviewPage,
  rooms: (visit) => (visit.path.length ? roomPage(visit) : roomsPage(visit)),
  nodes: nodesPage,
  tenants: tenantsPage,
  tokens: tokensPage,
  audit: auditPage,
};

const app = /** @type {HTMLElement} */ (document.getElementById("app"));
const main = h("main", { tabindex: -1 });
const nav = h("nav", { "aria-label": "Sections" });
let stay = new AbortController();

/** @param {string} current */
function drawNavigation(current) {
  const offered = Object.keys(SECTIONS).filter((name) => name !== "nodes" || isHubWide());
  const links = offered.map((name) => {
    const label = name === "tenants" && !isHubWide() ? "Usage" : name.replace(/^./, (first) => first.toUpperCase());
    return h("a", { href: `#/${name}`, "aria-current": name === current && "page" }, label);
  });
  fill(nav, ...links);
}

/**
 * @param {string} section
 * @param {Visit} visit
 */
async function pageOf(section, visit) {
  const page = Object.hasOwn(SECTIONS, section) && SECTIONS[section];
  if (!page) return [empty("There is no such page", h("a", { href: "#/overview" }, "Go to the overview"))];
  if (!can("read")) return [needsScope("read")];
  try {
    return await page(visit);
  } catch (error) {
    return [failed(error, visit.reload)];
  }
}

async function route() {
  stay.abort();
  stay = new AbortController();
  const { signal } = stay;
  const [, address = "", query] = /^#?\/?([^?]*)\??(.*)$/.exec(location.hash) ?? [];
  const [section = "overview", ...path] = address.split("/").filter(Boolean);
  drawNavigation(section);
  // A page that comes at once replaces the last one without a flash.
  const slow = setTimeout(() => signal.aborted || fill(main, loading()), 200);
  const content = await pageOf(section, { path, query: new URLSearchParams(query), signal, reload: route });
  clearTimeout(slow);
  if (signal.aborted) return;
  fill(main, ...content);
  document.title = `${visible(main.querySelector("h1")?.textContent ?? "Console")} · roomhub`;
  const place = main.querySelector("[autofocus]") ?? main.querySelector("[aria-current]") ?? main;
  if (place instanceof HTMLElement) place.focus({ preventScroll: true });
  if (place !== main) place.scrollIntoView({ block: "nearest", inline: "nearest" });
}

function showFrame() {
  const signOut = () => {
    forgetToken();
    // Loading the page afresh drops all that was fetched.
    location.replace(location.pathname);
  };
  const reach = me.tenant === null ? "Whole hub" : `Tenant ${me.tenant}`;
  fill(
    app,
    button("Skip to content", () => main.focus(), { class: "skip" }),
    h(
      "header",
      { class: "side" },
      h("a", { class: "brand", href: "#/overview" }, h("img", { src: "/console/icon.svg", alt: "" }), "roomhub"),
      nav,
      h(
        "div",
        { class: "account" },
        noted(said(me.name), noted(reach, me.scopes.join(", "))),
        h("a", { href: "/docs", target: "_blank" }, "API reference"),
        button("Sign out", signOut, { class: "small" }),
      ),
    ),
    main,
  );
  void route();
}

/** @param {string} [reason] */
function showSignIn(reason) {
  stay.abort();
  forgetToken();
  closeDialogs();
  fill(main);
  document.title = "Sign in · roomhub";
  fill(app, signInPage(showFrame, reason)).querySelector("input")?.focus();
}

const REFUSED = "The hub no longer accepts your token. It may have expired or been revoked.";

async function start() {
  if (!hasToken()) return showSignIn();
  fill(app, loading());
  try {
    await identify();
    showFrame();
  } catch (error) {
    if (error instanceof ApiError && error.status === 401) showSignIn(REFUSED);
    else fill(app, h("main", { class: "gate" }, failed(error, start)));
  }
}

credentials.addEventListener("refused", () => main.isConnected && showSignIn(REFUSED));
addEventListener("hashchange", () => {
  if (!main.isConnected) return;
  closeDialogs();
  scrollTo(0, 0);
  void route();
});
void start();
