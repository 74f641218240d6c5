"""Uses Chat Completions through OpenAI's SDK in strict mode, on its default retries."""

import sys

import openai
import pydantic

client = openai.OpenAI(base_url=f"{sys.argv[1]}/v1", api_key=sys.argv[2], _strict_response_validation=True)
WEATHER = {"type": "function", "function": {"name": "weather", "parameters": {"type": "object"}}}


class Answer(pydantic.BaseModel):
    n: int


def create(messages, stream, **request):
    request |= {"model": "grok-4.6", "messages": messages}
    if not stream:
        return client.chat.completions.create(**request)
    with client.chat.completions.stream(stream_options={"include_usage": True}, **request) as chunks:
        return chunks.get_final_completion()


def work():
    for stream in (False, True):
        messages = [{"role": "user", "content": "Oslo?"}]
        tools = {"tools": [WEATHER | {"function": WEATHER["function"] | {"strict": True}}]}
        asked = create(messages, stream, **tools)
        assert asked.choices[0].finish_reason == "tool_calls" and asked.usage.total_tokens > 0
        call = asked.choices[0].message.tool_calls[0]
        messages += [asked.choices[0].message, {"role": "tool", "tool_call_id": call.id, "content": "18C"}]
        assert create(messages, stream, **tools).choices[0].message.content == "18C"

    question = [{"role": "user", "content": "number"}]
    typed = client.chat.completions.parse(model="grok-4.6", messages=question, response_format=Answer)
    assert typed.choices[0].message.parsed == Answer(n=4)


def fail():
    for stream in (False, True):
        try:
            create([{"role": "user", "content": "break"}], stream)
        except openai.APIError as error:
            assert error.code == "run_failed", error
        else:
            raise AssertionError("a failed run was a success")


{"work": work, "fail": fail}[sys.argv[3]]()
