// A tool loop on the openai SDK. Usage: node weather.js chat_completions|responses [stream]
import OpenAI from "openai";

const [protocol, isStream] = process.argv.slice(2);
const client = new OpenAI();
const model = "gpt-4.1-mini";
const tool = {
  name: "get_weather",
  description: "Gets the weather.",
  parameters: { type: "object", properties: { city: { type: "string" } }, required: ["city"] },
};
const messages = [
  { role: "system", content: "Be brief." },
  { role: "user", content: "Weather in Zürich?" },
];

async function runChatCompletions() {
  const { completions } = client.chat;
  const request = { model, messages, tools: [{ type: "function", function: tool }] };
  while (true) {
    const completion = await (isStream
      ? completions.stream(request).finalChatCompletion()
      : completions.create(request));
    const { message } = completion.choices[0];
    if (!message.tool_calls?.length) return message.content;
    const [call] = message.tool_calls;
    messages.push(message, { role: "tool", tool_call_id: call.id, content: "21 degrees" });
  }
}

async function runResponses() {
  const { responses } = client;
  const request = { model, input: messages, tools: [{ type: "function", ...tool }] };
  while (true) {
    const response = await (isStream
      ? responses.stream(request).finalResponse()
      : responses.create(request));
    const [item] = response.output;
    if (item.type === "message") return item.content[0].text;
    messages.push(item, { type: "function_call_output", call_id: item.call_id, output: "21 degrees" });
  }
}

console.log(await (protocol === "responses" ? runResponses() : runChatCompletions()));
