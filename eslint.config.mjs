import js from "@eslint/js";

export default [
  { ...js.configs.recommended, files: ["smallfm/**/*.js"] },
  {
    files: ["smallfm/**/*.js"],
    languageOptions: { sourceType: "module" },
    // tsc reports undefined names, and knows the browser's globals.
    rules: { "no-undef": "off", eqeqeq: "error", "prefer-const": "error", "no-var": "error" },
  },
];
