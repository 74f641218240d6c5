"""Uses the gateway through Pydantic AI on its default settings, in each of the three protocols."""

import sys

import pydantic
from pydantic_ai import Agent
from pydantic_ai.exceptions import ModelHTTPError
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.openai import OpenAIProvider

openai = OpenAIProvider(base_url=f"{sys.argv[1]}/v1", api_key=sys.argv[2])
MODELS = [
    OpenAIChatModel("grok-4.6", provider=openai),
    OpenAIResponsesModel("grok-4.6", provider=openai),
    AnthropicModel("grok-4.6", provider=AnthropicProvider(base_url=sys.argv[1], api_key=sys.argv[2])),
]


class Answer(pydantic.BaseModel):
    n: int


def weather(city: str) -> str:
    return f"18C in {city}"


def work(model):
    assert Agent(model, tools=[weather], output_type=Answer).run_sync("Oslo?").output == Answer(n=18)


def fail(model):
    try:
        Agent(model).run_sync("break")
    except ModelHTTPError as error:
        assert error.status_code == 424, error
    else:
        raise AssertionError("a failed run was a success")


for model in MODELS:
    {"work": work, "fail": fail}[sys.argv[3]](model)
