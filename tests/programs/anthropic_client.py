"""Uses Messages through Anthropic's SDK in strict mode, on its default retries."""

import sys

import anthropic
import pydantic

client = anthropic.Anthropic(base_url=sys.argv[1], api_key=sys.argv[2], _strict_response_validation=True)
WEATHER = {"name": "weather", "input_schema": {"type": "object"}}
REQUEST = {"model": "grok-4.6", "max_tokens": 1000}


class Answer(pydantic.BaseModel):
    n: int


def create(messages, stream, **request):
    if not stream:
        return client.messages.create(messages=messages, **REQUEST, **request)
    with client.messages.stream(messages=messages, **REQUEST, **request) as events:
        return events.get_final_message()


def work():
    for stream in (False, True):
        messages = [{"role": "user", "content": "Oslo?"}]
        options = {"tools": [WEATHER], "thinking": {"type": "adaptive"}}
        asked = create(messages, stream, **options)
        thought, call = asked.content
        assert (thought.thinking, call.input, asked.stop_reason) == ("Hmm", {"city": "Oslo"}, "tool_use")
        assert asked.usage.input_tokens > 0
        result = {"type": "tool_result", "tool_use_id": call.id, "content": "18C"}
        messages += [{"role": "assistant", "content": asked.content}, {"role": "user", "content": [result]}]
        assert create(messages, stream, **options).content[0].text == "18C"

    question = [{"role": "user", "content": "number"}]
    assert client.messages.parse(messages=question, output_format=Answer, **REQUEST).parsed_output == Answer(n=4)
    assert client.messages.count_tokens(model="grok-4.6", messages=question).input_tokens > 0
    assert "grok-4.6" in [model.id for model in client.models.list()]
    assert client.models.retrieve("grok-4.6").max_input_tokens == 176_000


def fail():
    for stream in (False, True):
        try:
            create([{"role": "user", "content": "break"}], stream)
        except anthropic.APIStatusError as error:
            assert error.body["error"]["code"] == "run_failed", error
        else:
            raise AssertionError("a failed run was a success")


{"work": work, "fail": fail}[sys.argv[3]]()
