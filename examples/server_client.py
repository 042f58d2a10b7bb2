"""An ordinary OpenAI client, with a pydantic model and then a streamed choice. Start the server first:

enforcer serve --model HuggingFaceTB/SmolLM2-135M-Instruct
python examples/server_client.py [BASE_URL]
"""

import sys

import openai
import pydantic


class Person(pydantic.BaseModel):
    name: str
    age: int


def main(base_url: str = "http://127.0.0.1:8000/v1") -> None:
    client = openai.OpenAI(base_url=base_url, api_key="unused")
    model = client.models.list().data[0].id

    reply = client.chat.completions.parse(
        model=model,
        messages=[{"role": "user", "content": "Ada is 36 years old. Give her name and age as JSON."}],
        response_format=Person,
        temperature=0,
    )
    print(repr(reply.choices[0].message.parsed))

    for chunk in client.chat.completions.create(
        model=model,
        messages=[{"role": "user", "content": "What is the capital of France?"}],
        extra_body={"structured_outputs": {"choice": ["London", "Paris", "Rome"]}},
        temperature=0,
        stream=True,
    ):
        print(chunk.choices[0].delta.content or "", end="", flush=True)
    print()


if __name__ == "__main__":
    main(*sys.argv[1:])
