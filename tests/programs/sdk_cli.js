// An agent on the official ACP SDK, which checks each of our messages against the protocol's schema.
import { Readable, Writable } from "node:stream";

import * as acp from "@agentclientprotocol/sdk";

const configOptions = [{ id: "model", name: "Model", type: "select", currentValue: "grok-4.6", options: [{ value: "grok-4.6", name: "Grok" }] }];
const cancelled = new AbortController();

async function prompt({ params: { sessionId, prompt: [{ text }] }, client }) {
  if (text.includes("hang")) {
    await new Promise((resolve) => cancelled.signal.addEventListener("abort", resolve));
    return { stopReason: "cancelled" };
  }
  const toolCall = { toolCallId: "1", title: "Run it", kind: "execute" };
  const options = [{ optionId: "yes", name: "Yes", kind: "allow_once" }, { optionId: "no", name: "No", kind: "reject_once" }];
  const { outcome } = await client.request("session/request_permission", { sessionId, toolCall, options });
  await client.notify("session/update", { sessionId, update: { sessionUpdate: "agent_message_chunk", content: { type: "text", text: outcome.optionId } } });
  return { stopReason: "end_turn" };
}

acp
  .agent({ name: "sdk-cli" })
  .onRequest("initialize", () => ({ protocolVersion: acp.PROTOCOL_VERSION, agentCapabilities: {} }))
  .onRequest("session/new", () => ({ sessionId: "s1", configOptions }))
  .onRequest("session/set_mode", () => ({}))
  .onRequest("session/set_config_option", () => ({ configOptions }))
  .onRequest("session/prompt", prompt)
  .onNotification("session/cancel", () => cancelled.abort())
  .connect(acp.ndJsonStream(Writable.toWeb(process.stdout), Readable.toWeb(process.stdin)));
