// An agent in TypeScript needs no Postern library: the official MCP client talks to its sidecar.
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";

const url = new URL("/mcp/inventory", process.env.POSTERN_MCP ?? "http://127.0.0.1:7401");
const headers = { "postern-user-token": process.env.POSTERN_USER_TOKEN ?? "" };
const client = new Client({ name: "assistant", version: "1" });
await client.connect(new StreamableHTTPClientTransport(url, { requestInit: { headers } }));

// Returns what to tell the model. A denial is a result too, with its reason in _meta.
async function run(name: string, args: Record<string, unknown>): Promise<string> {
  let result = await client.callTool({ name, arguments: args });
  if (result._meta?.["postern-reason"] === "APPROVAL_PENDING") {
    const approval = result._meta["postern-approval"];
    console.log("waiting for approval:", approval);
    const _meta = { "postern-approval": approval, "postern-wait": "300s" };
    result = await client.callTool({ name, arguments: args, _meta }, { timeout: 360_000 });
  }
  return result.content.flatMap((block) => (block.type === "text" ? block.text : [])).join("\n");
}

const { tools } = await client.listTools();
console.log("tools:", ...tools.map((tool) => tool.name).sort());
for (const part of ["compressor", "board"]) {
  console.log("told:", await run("allocate_spare_part", { part, quantity: 1, from: "east-1", to: "east-3" }));
}
await client.close();
