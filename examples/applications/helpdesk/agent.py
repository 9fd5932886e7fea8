"""Routes an employee's question to a help article. Reads {"question": ...} on standard input."""

import json
import re
import sys
from pathlib import Path

from openai import OpenAI

MODEL = "gpt-6-luna"
ARTICLE_COUNT = 2
ARTICLES = json.loads(Path(__file__).with_name("articles.json").read_text(encoding="utf-8"))

QUERY_PROMPT = """You write search queries for a company's help centre.
Reply with three to six keywords for the employee's question, and nothing else."""

ANSWER_PROMPT = """Choose the help article that answers the employee's question.
Reply with its id, a slash, and the channel, such as KB-100/self.
The channel is self if the article is enough, and agent if a person should follow up.

Articles:
{articles}"""

client = OpenAI()


def call_model(instructions: str, question: str) -> str:
    messages = [{"role": "system", "content": instructions}, {"role": "user", "content": question}]
    completion = client.chat.completions.create(model=MODEL, messages=messages)
    return completion.choices[0].message.content.strip()


def split_words(text: str) -> set[str]:
    return set(re.findall(r"[a-z]{3,}", text.lower()))


def search_articles(query: str) -> list[dict]:
    words = split_words(query)
    ranked = sorted(ARTICLES, key=lambda article: -len(words & split_words(article["text"])))
    return ranked[:ARTICLE_COUNT]


def route_question(question: str) -> str:
    articles = search_articles(call_model(QUERY_PROMPT, question))
    listing = "\n".join(f"{article['id']}: {article['text']}" for article in articles)
    return call_model(ANSWER_PROMPT.format(articles=listing), question)


if __name__ == "__main__":
    print(route_question(json.load(sys.stdin)["question"]))
