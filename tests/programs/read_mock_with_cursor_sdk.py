"""Prints what Cursor's own SDK makes of one run on the mock at CURSOR_BACKEND_URL."""

import json
import os

from cursor_sdk import Agent, CloudAgentOptions, CloudEnvironment, SendOptions

assert os.environ["CURSOR_BACKEND_URL"].startswith("http://127.0.0.1:")

updates = []
cloud = CloudAgentOptions(env=CloudEnvironment(type="cloud"))
with Agent.create(model="grok-4.6", api_key=os.environ["CURSOR_API_KEY"], cloud=cloud) as agent:
    assert agent.agent_id.startswith("bc-"), "this is a local agent"
    run = agent.send("Say hi", SendOptions(on_delta=updates.append))
    messages = [message for message in run.stream() if message.type == "assistant"]
    result = run.wait()

streamed = "".join(block.text for message in messages for block in message.message.content)
deltas = "".join(update.text for update in updates if update.type == "text-delta")
print(json.dumps({"streamed": streamed, "deltas": deltas, "status": result.status}))
