"""Real SDKs, configured only by a session's environment, run a tool loop through the proxy."""

import asyncio
import functools
import json
import os
from pathlib import Path
from unittest import mock

import pytest

from strop.base.errors import BudgetExceededError
from tests.proxy import fakes
from tests.proxy.fakes import ANSWER, DESCRIPTION, INSTRUCTIONS, QUESTION, TOOL_RESULT, run_async

NODE_DIRECTORY = Path(__file__).parent / "node"
TOOL = {"name": "get_weather", "description": DESCRIPTION}
USER_MESSAGE = {"role": "user", "content": QUESTION}


def get_weather(city: str) -> str:
    """Gets the weather."""
    assert city == fakes.ARGUMENTS["city"]
    return TOOL_RESULT


async def run_openai_chat(is_stream):
    import openai

    messages = [{"role": "system", "content": INSTRUCTIONS}, USER_MESSAGE]
    tools = [
        {"type": "function", "function": TOOL | {"parameters": fakes.PARAMETERS, "strict": True}}
    ]
    request = {"model": fakes.OPENAI_MODEL, "messages": messages, "tools": tools}
    async with openai.AsyncOpenAI() as client:
        while True:
            if is_stream:
                async with client.chat.completions.stream(**request) as stream:
                    completion = await stream.get_final_completion()
            else:
                completion = await client.chat.completions.create(**request)
            message = completion.choices[0].message
            if not message.tool_calls:
                return message.content
            call = message.tool_calls[0]
            result = get_weather(**json.loads(call.function.arguments))
            messages += [message, {"role": "tool", "tool_call_id": call.id, "content": result}]


async def run_openai_responses(is_stream):
    import openai

    items, tools = [USER_MESSAGE], [TOOL | {"type": "function", "parameters": fakes.PARAMETERS}]
    request = {"model": fakes.OPENAI_MODEL, "instructions": INSTRUCTIONS, "tools": tools}
    async with openai.AsyncOpenAI() as client:
        while True:
            if is_stream:
                async with client.responses.stream(input=items, **request) as stream:
                    response = await stream.get_final_response()
            else:
                response = await client.responses.create(input=items, **request)
            if (item := response.output[0]).type == "message":
                return response.output_text
            result = get_weather(**json.loads(item.arguments))
            items += [
                item,
                {"type": "function_call_output", "call_id": item.call_id, "output": result},
            ]


async def run_anthropic(is_stream):
    import anthropic

    messages, tools = [USER_MESSAGE], [TOOL | {"input_schema": fakes.PARAMETERS}]
    request = {"model": fakes.ANTHROPIC_MODEL, "system": INSTRUCTIONS, "max_tokens": 200}
    request |= {"messages": messages, "tools": tools}
    async with anthropic.AsyncAnthropic() as client:
        while True:
            if is_stream:
                async with client.messages.stream(**request) as stream:
                    message = await stream.get_final_message()
            else:
                message = await client.messages.create(**request)
            if (block := message.content[0]).type == "text":
                return block.text
            result = {"type": "tool_result", "tool_use_id": block.id}
            result["content"] = get_weather(**block.input)
            messages.append({"role": "assistant", "content": message.content})
            messages.append({"role": "user", "content": [result]})


async def run_google_genai(is_stream):
    from google import genai

    config = {"system_instruction": INSTRUCTIONS, "tools": [get_weather]}
    client = genai.Client()
    async with client.aio as async_client:
        chat = async_client.chats.create(model=fakes.GEMINI_MODEL, config=config)
        if is_stream:
            chunks = await chat.send_message_stream(QUESTION)
            return "".join([chunk.text or "" async for chunk in chunks])
        return (await chat.send_message(QUESTION)).text


async def run_pydantic_ai(model, is_stream):
    from pydantic_ai import Agent

    # With its default max_tokens, pydantic-ai streams every request to Anthropic.
    options = {"tools": [get_weather], "model_settings": {"max_tokens": 200}}
    async with Agent(model, instructions=INSTRUCTIONS, **options) as agent:
        if is_stream:
            async with agent.run_stream(QUESTION) as result:
                return await result.get_output()
        return (await agent.run(QUESTION)).output


async def run_openai_agents(is_stream):
    import agents

    agents.set_tracing_disabled(True)
    tools = [agents.function_tool(get_weather)]
    agent = agents.Agent(
        "weather", instructions=INSTRUCTIONS, model=fakes.OPENAI_MODEL, tools=tools
    )
    if not is_stream:
        return (await agents.Runner.run(agent, QUESTION)).final_output
    result = agents.Runner.run_streamed(agent, QUESTION)
    async for _ in result.stream_events():
        pass
    return result.final_output


async def run_langgraph(is_stream):
    from langchain_openai import ChatOpenAI
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode, tools_condition

    model = ChatOpenAI(model=fakes.OPENAI_MODEL, streaming=is_stream).bind_tools([get_weather])

    async def call_model(state):
        return {"messages": [await model.ainvoke(state["messages"])]}

    graph = StateGraph(MessagesState)
    graph.add_node("model", call_model).add_node("tools", ToolNode([get_weather]))
    graph.add_edge(START, "model").add_edge("tools", "model")
    graph.add_conditional_edges("model", tools_condition)
    state = await graph.compile().ainvoke({"messages": [("system", INSTRUCTIONS), USER_MESSAGE]})
    return state["messages"][-1].text


async def run_node(protocol, is_stream):
    if not (NODE_DIRECTORY / "node_modules").is_dir():
        reason = "needs `npm ci` in tests/proxy/node"
        pytest.fail(reason) if "CI" in os.environ else pytest.skip(reason)
    arguments = [NODE_DIRECTORY / "weather.js", protocol, *["stream"] * is_stream]
    process = await asyncio.create_subprocess_exec(
        "node", *arguments, stdout=asyncio.subprocess.PIPE
    )
    output, _ = await process.communicate()
    return output.decode().strip()


def bind_pydantic_ai(prefix, model):
    return functools.partial(run_pydantic_ai, f"{prefix}:{model}")


APPLICATIONS = {
    "openai-chat": (run_openai_chat, "chat_completions"),
    "openai-responses": (run_openai_responses, "responses"),
    "anthropic": (run_anthropic, "anthropic_messages"),
    "google-genai": (run_google_genai, "gemini"),
    "pydantic-ai-chat": (bind_pydantic_ai("openai-chat", fakes.OPENAI_MODEL), "chat_completions"),
    "pydantic-ai-responses": (
        bind_pydantic_ai("openai-responses", fakes.OPENAI_MODEL),
        "responses",
    ),
    "pydantic-ai-anthropic": (
        bind_pydantic_ai("anthropic", fakes.ANTHROPIC_MODEL),
        "anthropic_messages",
    ),
    "pydantic-ai-google": (bind_pydantic_ai("google", fakes.GEMINI_MODEL), "gemini"),
    "openai-agents": (run_openai_agents, "responses"),
    "langgraph": (run_langgraph, "chat_completions"),
    "node-chat": (functools.partial(run_node, "chat_completions"), "chat_completions"),
    "node-responses": (functools.partial(run_node, "responses"), "responses"),
}


@pytest.mark.parametrize("is_stream", [False, True], ids=["unstreamed", "streamed"])
@pytest.mark.parametrize("name", APPLICATIONS)
@run_async
async def test_tool_loop_is_recorded(name, is_stream):
    run_application, protocol = APPLICATIONS[name]
    async with fakes.open_harness("$5") as harness, harness.open_session("a") as session:
        with mock.patch.dict(os.environ, session.environment):
            assert await run_application(is_stream) == ANSWER

    first, second = session.calls
    assert first.messages == [{"role": "system", "content": INSTRUCTIONS}, USER_MESSAGE]
    (tool,), (tool_call,) = first.tools, first.tool_calls
    assert (tool["name"], tool["description"]) == ("get_weather", DESCRIPTION)
    assert "city" in tool["parameters"]["properties"]
    assert json.loads(tool_call["function"]["arguments"]) == fakes.ARGUMENTS
    assert [message["role"] for message in second.messages[2:]] == ["assistant", "tool"]
    assert second.messages[2]["tool_calls"][0]["function"]["name"] == "get_weather"
    assert TOOL_RESULT in second.messages[3]["content"]
    assert (second.text, second.tool_calls) == (ANSWER, [])
    for call in session.calls:
        assert (call.protocol, call.finish, call.is_delivered) == (protocol, "stop", True)
        assert call.usage.input_tokens == fakes.INPUT_TOKENS
        assert call.usage.output_tokens == fakes.OUTPUT_TOKENS
    assert harness.tracker.ledger.cost_usd == pytest.approx(first.usage.cost + second.usage.cost)
    for request in harness.upstream.requests:
        assert ("stream" in request.path or bool(request.body.get("stream"))) == is_stream
        assert session.environment["OPENAI_API_KEY"] not in repr(request)
        assert sum(key in repr(request.headers) for key in fakes.KEYS.values()) == 1


@run_async
async def test_response_schema_is_recorded():
    import anthropic
    import openai
    from google import genai

    schema, messages, model = fakes.PARAMETERS, [USER_MESSAGE], fakes.OPENAI_MODEL
    named_schema = {"name": "city", "schema": schema}
    async with fakes.open_harness() as harness, harness.open_session("a") as session:
        with mock.patch.dict(os.environ, session.environment):
            openai_client, google_client = openai.AsyncOpenAI(), genai.Client()
            anthropic_client = anthropic.AsyncAnthropic()
        async with openai_client, anthropic_client, google_client.aio:
            response_format = {"type": "json_schema", "json_schema": named_schema}
            await openai_client.chat.completions.create(
                model=model, messages=messages, response_format=response_format
            )
            text = {"format": {"type": "json_schema", **named_schema}}
            await openai_client.responses.create(model=model, input=QUESTION, text=text)
            await anthropic_client.messages.create(
                model=fakes.ANTHROPIC_MODEL,
                messages=messages,
                max_tokens=200,
                output_config={"format": {"type": "json_schema", "schema": schema}},
            )
            await google_client.aio.models.generate_content(
                model=fakes.GEMINI_MODEL, contents=QUESTION, config={"response_json_schema": schema}
            )
    assert [call.schema for call in session.calls] == [schema] * 4


@pytest.mark.parametrize("name", ["openai-chat", "anthropic", "google-genai"])
@run_async
async def test_budget_error_replaces_the_sdk_exception(name):
    async with fakes.open_harness(budget=1) as harness:
        with pytest.raises(BudgetExceededError) as raised:  # noqa: PT012
            async with harness.open_session("a") as session:
                with mock.patch.dict(os.environ, session.environment):
                    await APPLICATIONS[name][0](False)
    assert "Strop has aborted" in str(raised.value.__context__)
    assert len(session.calls) == len(harness.upstream.requests) == 1


def test_lock_file_has_no_registry_address():
    assert "://" not in (NODE_DIRECTORY / "package-lock.json").read_text()
