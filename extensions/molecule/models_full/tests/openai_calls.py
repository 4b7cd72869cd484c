# SPDX-License-Identifier: GPL-3.0-or-later
"""Runs on the host, in SGLang's runtime: prints the arguments of the calls that the openai client gets, both ways."""

from __future__ import annotations

import json

import openai

client = openai.OpenAI(base_url="http://127.0.0.1:30000/v1")
tools = [{"type": "function", "function": {"name": name, "parameters": {}}} for name in ("get_weather", "get_time")]
request = {"model": "any", "messages": [{"role": "user", "content": "Weather and time?"}], "tools": tools}
with client.chat.completions.stream(**request) as stream:
    completions = [client.chat.completions.create(**request), stream.get_final_completion()]
calls = [each.choices[0].message.tool_calls for each in completions]
print(json.dumps([[json.loads(call.function.arguments) for call in each] for each in calls]))
