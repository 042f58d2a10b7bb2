"""An ordinary OpenAI client, whose schema byte-enforcer enforces on the server. Start that first:

ENFORCER_VLLM=1 vllm serve HuggingFaceTB/SmolLM2-135M-Instruct --host 127.0.0.1
python examples/vllm_client.py [BASE_URL]
"""

import datetime
import sys

import openai
import pydantic


class Landing(pydantic.BaseModel):
    day: datetime.date
    astronauts: int = pydantic.Field(ge=1, le=9)


def main(base_url: str = "http://127.0.0.1:8000/v1") -> None:
    client = openai.OpenAI(base_url=base_url, api_key="unused")
    reply = client.chat.completions.parse(
        model=client.models.list().data[0].id,
        messages=[{"role": "user", "content": "Describe the first Moon landing as JSON."}],
        response_format=Landing,
        temperature=0,
    )
    print(repr(reply.choices[0].message.parsed))


if __name__ == "__main__":
    main(*sys.argv[1:])
