// Loaded into Cursor's bridge with `--import`, so that it finds our stand-in in place of its SDK.
import { registerHooks } from "node:module";

// A job's own commands must not load this too.
delete process.env.NODE_OPTIONS;

const standIn = new URL("./scripted_sdk.js", import.meta.url).href;

registerHooks({
  resolve: (specifier, context, next) => (specifier === "@cursor/sdk" ? { url: standIn, shortCircuit: true } : next(specifier, context)),
});
