// Uses the gateway through Vercel's AI SDK on its default settings, by Chat Completions and by Responses.
import assert from "node:assert/strict";

import { createOpenAI } from "@ai-sdk/openai";
import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { generateText, Output, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const [url, apiKey, scenario] = process.argv.slice(2);
const provider = { name: "cursor-relay", baseURL: `${url}/v1`, apiKey };
const models = [createOpenAICompatible(provider)("grok-4.6"), createOpenAI(provider)("grok-4.6")];
const weather = tool({ inputSchema: z.object({ city: z.string() }), execute: ({ city }) => `18C in ${city}` });

async function work(model) {
  const messages = [{ role: "user", content: "Oslo?" }];
  const looped = streamText({ model, messages, tools: { weather }, stopWhen: stepCountIs(3) });
  assert.equal(await looped.text, "18C in Oslo");

  const steps = await looped.steps;
  messages.push(...steps.flatMap((step) => step.response.messages), { role: "user", content: "Thanks" });
  assert.equal((await generateText({ model, messages, tools: { weather } })).text, "OK");

  const output = Output.object({ schema: z.object({ n: z.number() }) });
  assert.deepEqual((await generateText({ model, prompt: "number", output })).output, { n: 4 });
}

async function fail(model) {
  await assert.rejects(generateText({ model, prompt: "break" }), /Broken/);
  const errors = [];
  await streamText({ model, prompt: "break", onError: ({ error }) => errors.push(error) }).consumeStream();
  assert.equal(errors.length, 1);
}

for (const model of models) await { work, fail }[scenario](model);
