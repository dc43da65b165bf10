// Lets the conformance suite start on Node 20. It imports fs.globSync, which
// came with Node 22, for a command that these tests do not use.
import fs from "node:fs";
import { register } from "node:module";

const source = (text) => `data:text/javascript,${encodeURIComponent(text)}`;

if (!fs.globSync) {
  const withGlob = source(`export * from "node:fs"; export { default } from "node:fs"; export let globSync;`);
  register(
    source(`export const resolve = (name, context, next) =>
      name === "fs" ? { url: ${JSON.stringify(withGlob)}, shortCircuit: true } : next(name, context);`),
  );
}
