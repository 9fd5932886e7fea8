// Decides a customer's return request. Reads {"message": ...} on standard input.
import { readFileSync } from "node:fs";
import OpenAI from "openai";

const MODEL = "gpt-6-luna";
const MAX_TURNS = 4;
const DECISIONS = ["refund", "store_credit", "replace", "escalate", "deny"];
const orders: Record<string, object> = JSON.parse(
  readFileSync(new URL("orders.json", import.meta.url), "utf8"),
);

const SYSTEM_PROMPT = `You decide return requests for an online shop.
Look the order up first. Returns are accepted for 30 days after delivery.
Then reply with exactly one of: ${DECISIONS.join(", ")}.`;

const tools: OpenAI.ChatCompletionTool[] = [
  {
    type: "function",
    function: {
      name: "get_order",
      description: "Gets the price, the age and the sales channel of an order.",
      parameters: {
        type: "object",
        properties: { order_id: { type: "string" } },
        required: ["order_id"],
      },
    },
  },
];

async function decideReturn(request: string): Promise<string> {
  const client = new OpenAI();
  const messages: OpenAI.ChatCompletionMessageParam[] = [
    { role: "system", content: SYSTEM_PROMPT },
    { role: "user", content: request },
  ];
  for (let turn = 0; turn < MAX_TURNS; turn++) {
    const completion = await client.chat.completions.create({ model: MODEL, messages, tools });
    const { message } = completion.choices[0];
    if (!message.tool_calls?.length) return message.content?.trim() ?? "";
    messages.push(message);
    for (const call of message.tool_calls.filter((call) => call.type === "function")) {
      const order = orders[JSON.parse(call.function.arguments).order_id];
      const content = JSON.stringify(order ?? { error: "unknown order_id" });
      messages.push({ role: "tool", tool_call_id: call.id, content });
    }
  }
  throw new Error(`No decision after ${MAX_TURNS} turns.`);
}

console.log(await decideReturn(JSON.parse(readFileSync(0, "utf8")).message));
