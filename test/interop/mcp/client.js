// The official TypeScript clients against server-everything behind a pair of sidecars.
// Usage: node client.js v1|v2 URL | node client.js v1|v2 COMMAND...
import assert from "node:assert/strict";

const [generation, ...target] = process.argv.slice(2);

const modules = {
  v1: ["sdk/client/index.js", "sdk/client/streamableHttp.js", "sdk/client/stdio.js"],
  v2: ["client", "client/stdio"],
}[generation];
const sdk = Object.assign({}, ...(await Promise.all(modules.map((name) => import(`@modelcontextprotocol/${name}`)))));

const client = new sdk.Client({ name: "interop", version: "1" }, { versionNegotiation: { mode: "auto" } });
await client.connect(
  target[0].startsWith("http")
    ? new sdk.StreamableHTTPClientTransport(new URL(target[0]))
    : new sdk.StdioClientTransport({ command: target[0], args: target.slice(1), env: process.env }),
);
if (generation === "v2") assert.equal(client.getNegotiatedProtocolVersion(), "2026-07-28");

const call = (name, args, options) =>
  generation === "v1"
    ? client.callTool({ name, arguments: args }, undefined, options)
    : client.callTool({ name, arguments: args }, options);

const names = (await client.listTools()).tools.map((tool) => tool.name);
assert(names.includes("echo") && !names.includes("get-env"), String(names));

const echo = await call("echo", { message: "héllo" });
assert.equal(echo.content[0].text, "Echo: héllo");
assert.match(echo._meta["postern-receipt"], /^tools\//);
assert((await call("get-tiny-image", {})).content.some((block) => block.type === "image"));
assert.equal(typeof (await call("get-structured-content", { location: "Chicago" })).structuredContent.temperature, "number");

const progress = [];
await call("trigger-long-running-operation", { duration: 1, steps: 4 }, { onprogress: (p) => progress.push(p.progress) });
assert.deepEqual(progress.slice(0, 2), [1, 2]);

const denied = await call("get-sum", { a: 1000, b: 1 });
assert(denied.isError && denied._meta["postern-rule"] === "small-sums", JSON.stringify(denied));
await assert.rejects(call("get-env", {}), /Unknown tool/);

assert((await client.listPrompts()).prompts.some((prompt) => prompt.name === "args-prompt"));
assert.match((await client.getPrompt({ name: "args-prompt", arguments: { city: "Oslo" } })).messages[0].content.text, /Oslo/);

const [{ uri }] = (await client.listResources()).resources;
assert((await client.readResource({ uri })).contents[0].text.length > 0);
assert.equal((await client.listResourceTemplates()).resourceTemplates.length, 1);
assert.match((await client.readResource({ uri: "demo://resource/dynamic/text/7" })).contents[0].text, /Resource 7/);
await assert.rejects(client.readResource({ uri: "demo://resource/dynamic/blob/7" }), /not found/);

await client.close();
console.log("passed");
