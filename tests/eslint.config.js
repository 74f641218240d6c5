// Run from the top of the repository, which the paths are relative to.
import js from "@eslint/js";
import globals from "globals";

export default [
  js.configs.recommended,
  { files: ["static/**"], languageOptions: { globals: globals.browser } },
  { files: ["tests/**", "src/**"], languageOptions: { globals: globals.node } },
  // These also hold functions that run in the page.
  { files: ["tests/browser/**"], languageOptions: { globals: globals.browser } },
];
