// The form that takes a token.

import { ApiError, forgetToken, keepToken } from "../api.js";
import { identify } from "../session.js";
import { h } from "../ui/dom.js";
import { form, textField } from "../ui/form.js";
import { code, notice } from "../ui/widgets.js";

const NOT_ACCEPTED = "The hub does not accept this token. It may be mistyped, expired or revoked.";

/**
 * @param {() => void} signedIn
 * @param {string} [reason] Why the operator is here again.
 */
export function signInPage(signedIn, reason) {
  const field = textField("Token", {
    type: "password",
    required: true,
    hint: "This tab keeps it until you close it or sign out.",
  });

  async function run() {
    const token = field.value().replace(/^bearer\s+/i, "");
    // Nothing else fits in a header.
    if (!/^[ -~]+$/.test(token)) throw new Error(NOT_ACCEPTED);
    keepToken(token);
    try {
      await identify();
    } catch (error) {
      forgetToken();
      throw error instanceof ApiError && error.status === 401 ? new Error(NOT_ACCEPTED) : error;
    }
    signedIn();
  }

  return h(
    "main",
    { class: "gate" },
    h("div", { class: "brand" }, h("img", { src: "/console/icon.svg", alt: "" }), "roomhub"),
    h(
      "section",
      { class: "card padded" },
      h("h1", {}, "Sign in"),
      reason && notice("warn", reason),
      form({ body: [field.node], submit: "Sign in", run }),
    ),
    h(
      "p",
      { class: "muted" },
      "The hub's own token is ",
      code("ROOMHUB_ADMIN_TOKEN"),
      ", or the file ",
      code("admin-token"),
      " in its data directory.",
    ),
  );
}
