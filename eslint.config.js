import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["target/"] },
  js.configs.recommended,
  {
    rules: {
      eqeqeq: ["error", "always", { null: "ignore" }],
      "no-eval": "error",
      "no-implied-eval": "error",
      "no-new-func": "error",
      "no-var": "error",
      "prefer-const": "error",
      "no-restricted-properties": [
        "error",
        ...["innerHTML", "outerHTML", "insertAdjacentHTML", "setHTMLUnsafe", "srcdoc"].map((property) => ({
          property,
          message: "Other people's text must stay text: build elements instead.",
        })),
      ],
    },
  },
  { files: ["src/**"], ignores: ["src/gateway/pages/protocol/**"], languageOptions: { globals: globals.browser } },
  // Both a browser and Node import these.
  { files: ["src/gateway/pages/protocol/**"], languageOptions: { globals: globals["shared-node-browser"] } },
  { ignores: ["src/**"], languageOptions: { globals: globals.nodeBuiltin } },
];
