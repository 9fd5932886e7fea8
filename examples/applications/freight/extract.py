"""Extracts a booking from an email. Reads {"email": ...} on standard input, and prints JSON."""

import json
import os
import sys
import urllib.request

from booking import Booking

MODEL = "gpt-6-luna"


def extract_booking(email: str) -> Booking:
    schema = {"name": "booking", "strict": True, "schema": Booking.model_json_schema()}
    body = {
        "model": MODEL,
        "messages": [{"role": "user", "content": email}],
        "response_format": {"type": "json_schema", "json_schema": schema},
    }
    request = urllib.request.Request(
        f"{os.environ.get('OPENAI_BASE_URL', 'https://api.openai.com/v1')}/chat/completions",
        json.dumps(body).encode(),
        {
            "Authorization": f"Bearer {os.environ['OPENAI_API_KEY']}",
            "Content-Type": "application/json",
        },
    )
    with urllib.request.urlopen(request) as response:
        content = json.load(response)["choices"][0]["message"]["content"]
    return Booking.model_validate_json(content)


if __name__ == "__main__":
    print(extract_booking(json.load(sys.stdin)["email"]).model_dump_json())
