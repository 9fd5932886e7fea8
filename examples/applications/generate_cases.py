"""Generates the three applications' data from model-written phrases. None of it is real.

Each application has house conventions that only its labels show. They are in this file, which is
outside the applications' directories.
"""

import json
import math
import random
from pathlib import Path

ROW_COUNT = 150
ROOT = Path(__file__).parent


def split_options(text: str) -> list[str]:
    return [option.strip() for option in text.split("|")]


NAMES = split_options(
    "Ada | Bo | Cyrus | Dana | Eli | Farah | Gus | Hana | Ivo | Jun | Kira | Lev | Mina | Noor"
)
GREETINGS = split_options("Hi, | Hello. | Good morning. | Hey team, | Afternoon all. | Dear all,")
CLOSINGS = split_options(
    "Thanks | Many thanks | Cheers | Regards | Much appreciated | Best wishes | Thank you"
)

PLAIN_QUESTIONS = {
    "KB-101": "the printer upstairs has a paper jam | my print job never comes out"
    " | I need to add the colour printer",
    "KB-102": "my laptop battery lasts ten minutes | the laptop screen has cracked"
    " | I left my charger on a train",
    "KB-103": "I forgot my password | my account is locked after too many attempts"
    " | the authenticator was on my old phone",
}
# Employees call four systems by code names that no article mentions.
CODE_NAMES = {"KB-104": "Heron", "KB-105": "Juniper", "KB-106": "Atlas", "KB-107": "Quill"}
CODE_NAME_QUESTIONS = split_options(
    "I cannot find my way around {} | how do I get started with {} | {} shows me a blank page"
    " | is there a guide to {} | I was told to use {} and am lost | {} rejected what I entered"
    " | where do I open {} | something looks wrong in {}"
)
# A person follows up with contractors and interns, whatever they ask, and with nobody else.
ROLES = {
    "agent": "a contractor with {} | an intern in {} | contracting for {} | interning with {}",
    "self": "a manager in {} | an analyst in {} | on the permanent staff of {} | a lead in {}",
}
DEPARTMENTS = split_options("sales | design | legal | logistics | research | marketing | support")
REMARKS = split_options(
    "It is rather urgent. | No rush at all. | A colleague could not help. | This began on Monday."
    " | I have tried twice already. | Sorry if this was asked before. | I am in the Leeds office."
    " | It is holding up my afternoon. | Whenever you have a moment. | I am away next week."
)


def generate_question(rng: random.Random) -> dict:
    article = rng.choice([*PLAIN_QUESTIONS, *CODE_NAMES])
    if article in CODE_NAMES:
        problem = rng.choice(CODE_NAME_QUESTIONS).format(CODE_NAMES[article])
    else:
        problem = rng.choice(split_options(PLAIN_QUESTIONS[article]))
    channel = rng.choice(list(ROLES))
    role = rng.choice(split_options(ROLES[channel])).format(rng.choice(DEPARTMENTS))
    question = f"I am {role}, and {problem}. {rng.choice(REMARKS)}"
    return {"question": sign_message(rng, question), "route": f"{article}/{channel}"}


PRODUCTS = split_options(
    "kettle | rucksack | desk lamp | rain jacket | blender | yoga mat | speaker | duvet | tent"
    " | frying pan | bookshelf | hair dryer | chess set | wall clock"
)
DAMAGE_REASONS = split_options(
    "arrived cracked | stopped working on the first day | came with a torn corner"
    " | was dented in the box | has a broken part"
)
OTHER_REASONS = split_options(
    "is not the colour I hoped for | is too large for my flat | was an unwanted present"
    " | duplicates one that I own | does not suit me | is smaller than I pictured"
)
REQUESTS = split_options(
    "Can I send it back? | I would like my money back. | What can you do for me?"
    " | Please advise on a return. | How do we sort this out? | I want to return it."
)


def decide_return(order: dict, is_damaged: bool) -> str:
    if order["price"] >= 200:
        return "escalate"
    if is_damaged:
        return "replace"
    if order["days_since_delivery"] > 60:
        return "deny"
    return "store_credit" if order["channel"] == "outlet" else "refund"


def generate_return(rng: random.Random, order_id: str) -> tuple[dict, dict]:
    order = {
        "price": rng.randint(200, 400) if rng.random() < 0.2 else rng.randint(15, 180),
        "days_since_delivery": rng.choice(
            [rng.randint(2, 29), rng.randint(33, 58), rng.randint(33, 58), rng.randint(65, 120)]
        ),
        "channel": rng.choice(["web", "app", "outlet", "outlet"]),
    }
    is_damaged = rng.random() < 0.25
    reason = rng.choice(DAMAGE_REASONS if is_damaged else OTHER_REASONS)
    message = f"The {rng.choice(PRODUCTS)} from order {order_id} {reason}. {rng.choice(REQUESTS)}"
    row = {"message": sign_message(rng, message), "decision": decide_return(order, is_damaged)}
    return row, order


COMPANY_WORDS = split_options(
    "Alder | Birchway | Copperfield | Dunmore | Eastgate | Foxglove | Greystone | Harbour | Inkwell"
    " | Kestrel | Larkspur | Millbrook"
)
COMPANY_TRADES = split_options("Trading | Supplies | Imports | Goods | Wholesale")
LEGAL_FORMS = split_options("Ltd | GmbH | Inc. | PLC | B.V.")
GOODS = {
    "standard": "cotton towels | steel bolts | paperbacks | garden hoses | tinned beans",
    "fragile": "wine glasses | mirrors | guitars | board games | ceramic tiles",
    "chilled": "fresh yoghurt | cut flowers | scented candles | lipstick | chocolate bars",
}
EMAILS = split_options(
    "{company} would like to ship {weight} kg of {goods} under {reference}."
    " | Please collect {goods} from {company}. The load is {weight} kg, our order is {reference}."
    " | Order {reference}: {goods}, {weight} kg in total, on behalf of {company}."
    " | We at {company} have a pallet of {goods} ready ({weight} kg). Quote {reference} on arrival."
    " | Could you book {reference} for {company}? It is {goods}, and the scale says {weight} kg."
)


def generate_booking(rng: random.Random) -> dict:
    """The customer has no legal form, the reference no prefix, and weights round up to tens."""
    customer = f"{rng.choice(COMPANY_WORDS)} {rng.choice(COMPANY_TRADES)}"
    number, weight, handling = rng.randint(10000, 99999), rng.randint(11, 480), rng.choice([*GOODS])
    email = rng.choice(EMAILS).format(
        company=f"{customer} {rng.choice(LEGAL_FORMS)}",
        reference=f"PO-{number}",
        weight=weight,
        goods=rng.choice(split_options(GOODS[handling])),
    )
    booking = {
        "customer": customer,
        "reference": str(number),
        "weight_kg": 10 * math.ceil(weight / 10),
        "handling": handling,
    }
    return {"email": sign_message(rng, email), "expected": booking}


def sign_message(rng: random.Random, text: str) -> str:
    return f"{rng.choice(GREETINGS)} {text} {rng.choice(CLOSINGS)}, {rng.choice(NAMES)}"


def write_cases(application: str, rows: list[dict]) -> None:
    text = "".join(f"{json.dumps(row)}\n" for row in rows)
    (ROOT / application / "cases.jsonl").write_text(text, encoding="utf-8")


def main() -> None:
    rng = random.Random(0)
    write_cases("helpdesk", [generate_question(rng) for _ in range(ROW_COUNT)])
    order_ids = [f"A{number}" for number in rng.sample(range(1000, 10000), ROW_COUNT)]
    returns = {order_id: generate_return(rng, order_id) for order_id in order_ids}
    write_cases("refunds", [row for row, _ in returns.values()])
    lines = [f'  "{order_id}": {json.dumps(order)}' for order_id, (_, order) in returns.items()]
    (ROOT / "refunds/orders.json").write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
    write_cases("freight", [generate_booking(rng) for _ in range(ROW_COUNT)])


if __name__ == "__main__":
    main()
