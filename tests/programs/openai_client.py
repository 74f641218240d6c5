"""Uses the gateway through OpenAI's SDK in strict mode, and checks each object against Open Responses.

The words in each input choose what the mock of Cursor does; see `tests/relay/real_clients.rs`.
"""

import json
import sys

import openai
import pydantic
from openresponses_types import types as spec

client = openai.OpenAI(base_url=sys.argv[1], api_key=sys.argv[2], _strict_response_validation=True)
EVENT_MODELS = [model for name, model in vars(spec).items() if name.endswith("StreamingEvent")]


def create(**request):
    raw = client.responses.with_raw_response.create(model="grok-4.6", **request)
    # Open Responses forbids the schema that OpenAI repeats in `text.format`.
    spec.ResponseResource.model_validate(raw.http_response.json() | {"text": {"format": {"type": "text"}}})
    return raw.parse()


def stream(**request):
    events = list(client.responses.create(model="grok-4.6", stream=True, **request))
    for event in events:
        assert any(fits(model, event.to_dict()) for model in EVENT_MODELS), event
    return events


def fits(model, value):
    try:
        model.model_validate(value)
    except pydantic.ValidationError:
        return False
    return True


def check_text():
    first = create(input="think", instructions="Be brief.", metadata={"a": "b"}, reasoning={"effort": "minimal"})
    assert (first.output_text, first.output[0].summary[0].text, first.metadata) == ("Hello", "Hmm", {"a": "b"})
    assert client.responses.retrieve(first.id).output == first.output
    assert create(input="more", previous_response_id=first.id, tools=[{"type": "web_search"}]).status == "completed"
    client.responses.delete(first.id)

    assert stream(input="think")[-1].response.output_text == "Hello"
    with client.responses.stream(model="grok-4.6", input="think") as helper:
        assert helper.get_final_response().output_text == "Hello"
    assert stream(input="think", max_output_tokens=1)[-1].type == "response.incomplete"
    assert stream(input="break")[-1].response.error.code == "invalid_prompt"

    class Answer(pydantic.BaseModel):
        n: int

    assert client.responses.parse(model="grok-4.6", input="number", text_format=Answer).output_parsed == Answer(n=4)
    text = {"format": {"type": "json_schema", "name": "answer", "schema": Answer.model_json_schema()}}
    assert create(input="number", text=text).output_text == '{"n": 4}'
    assert "grok-4.6" in [model.id for model in client.models.list()]

    try:
        create(input="break once")
    except openai.APIStatusError as error:
        assert (error.status_code, error.code) == (424, "agent_failed")
    else:
        raise AssertionError("a failed run was a success")


def check_tools():
    request = {"tools": [{"type": "function", "name": "weather"}], "extra_headers": {"x-relay-compat": "tools"}}
    asked = stream(input="Oslo?", **request)[-1].response
    call = asked.output[-1]
    assert (call.name, json.loads(call.arguments)) == ("weather", {"city": "Oslo"})
    output = {"type": "function_call_output", "call_id": call.call_id, "output": "18C"}
    assert create(input=[output], previous_response_id=asked.id, **request).output_text == "18C"


{"text": check_text, "tools": check_tools}[sys.argv[3]]()
