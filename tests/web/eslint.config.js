// Lints these tests and the example's page. Paths start at the repository's root.

import js from "@eslint/js";
import globals from "globals";

export default [
  js.configs.recommended,
  { files: ["tests/web/**", "tests/peers/**"], languageOptions: { globals: globals.node } },
  { files: ["examples/service/**"], languageOptions: { globals: globals.browser } },
];
