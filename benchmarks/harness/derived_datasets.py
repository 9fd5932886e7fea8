"""Writes the data of the derived tasks, from NLTK's corpora and from DATA/yahoo.jsonl."""

import json
import random
import re
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from nltk import Tree
from nltk.corpus import qc, reuters, rte, treebank, wordnet

Row = dict[str, str]

ANSWER_KINDS = {
    "DESC": "description",
    "ENTY": "entity",
    "HUM": "person",
    "LOC": "location",
    "NUM": "number",
    "ABBR": "abbreviation",
}
QUESTION_KINDS = {
    "HUM:ind": "person",
    "HUM:gr": "organization",
    "LOC:other": "place",
    "LOC:country": "country",
    "LOC:city": "city",
    "DESC:def": "definition",
    "DESC:manner": "manner",
    "DESC:desc": "description",
    "DESC:reason": "reason",
    "NUM:count": "count",
    "NUM:date": "date",
    "NUM:period": "duration",
    "ENTY:other": "thing",
    "ENTY:cremat": "artwork",
    "ENTY:animal": "animal",
    "ENTY:food": "food",
    "ENTY:dismed": "disease",
    "ENTY:termeq": "term",
}
# These labels say nothing about their meaning, and each covers two unrelated topics.
DESKS = {
    "amber": ("science", "family"),
    "birch": ("health", "politics"),
    "cedar": ("computers", "society"),
    "dune": ("sports", "business"),
    "ember": ("entertainment", "education"),
}
SHELVES = {
    "kilo": ("noun.animal", "noun.time"),
    "lima": ("noun.food", "noun.location"),
    "oscar": ("noun.person", "noun.substance"),
    "tango": ("noun.artifact", "noun.feeling"),
}
TOPICS = {
    "earn": "earnings",
    "acq": "acquisitions",
    "crude": "oil",
    "trade": "trade",
    "money-fx": "currency",
    "interest": "rates",
    "ship": "shipping",
    "sugar": "sugar",
    "gold": "metals",
    "copper": "metals",
    "money-supply": "banking",
}


def generate_questions() -> Iterator[Row]:
    for kind, question in qc.tuples("train.txt"):
        yield {"text": question, "label": ANSWER_KINDS[kind.partition(":")[0]]}


def generate_kinds() -> Iterator[Row]:
    for kind, question in qc.tuples("train.txt"):
        if kind in QUESTION_KINDS and len(question) <= 60:
            yield {"text": question, "label": QUESTION_KINDS[kind]}


def generate_desks() -> Iterator[Row]:
    desk_of = {topic: desk for desk, topics in DESKS.items() for topic in topics}
    for row in map(json.loads, Path(sys.argv[1], "yahoo.jsonl").read_text().splitlines()):
        if len(row["text"]) <= 60:
            yield {"text": row["text"], "label": desk_of[row["label"]]}


def generate_subjects() -> Iterator[Row]:
    def extract_words(tree: Tree) -> list[str]:
        return [word for word, tag in tree.pos() if tag != "-NONE-"]

    for tree in treebank.parsed_sents():
        subjects = [extract_words(part) for part in tree if part.label().startswith("NP-SBJ")]
        if len(subjects) == 1 and subjects[0] and len(extract_words(tree)) <= 14:
            yield {
                "text": " ".join(extract_words(tree)),
                "label": " ".join(subjects[0]).strip(" ,"),
            }


def generate_senses() -> Iterator[Row]:
    """Short definitions of common nouns, and WordNet's class of each."""
    for synset in wordnet.all_synsets("n"):
        if len(synset.definition()) <= 50 and any(s.count() for s in synset.lemmas()):
            yield {"text": synset.definition(), "label": synset.lexname()}


def generate_classes() -> Iterator[Row]:
    common = dict(Counter(row["label"] for row in generate_senses()).most_common(12))
    for row in generate_senses():
        if row["label"] in common:
            yield {**row, "label": row["label"].removeprefix("noun.")}


def generate_shelves() -> Iterator[Row]:
    shelf_of = {kind: shelf for shelf, kinds in SHELVES.items() for kind in kinds}
    for row in sample_rows(generate_senses(), 70):
        if row["label"] in shelf_of:
            yield {**row, "label": shelf_of[row["label"]]}


def generate_claims() -> Iterator[Row]:
    for pair in rte.pairs(rte.fileids()):
        if len(pair.text + pair.hyp) < 200:
            label = "supported" if pair.value else "unsupported"
            yield {"text": pair.text.strip(), "claim": pair.hyp.strip(), "label": label}


def generate_checks() -> Iterator[Row]:
    """Claims with three labels. Some supported claims are negated, and so refuted."""
    rng = random.Random(0)
    for row in generate_claims():
        negated = re.sub(r"\b(is|are|was|were|will|can)\b", r"\1 not", row["claim"], count=1)
        if row["label"] == "unsupported":
            yield {**row, "label": "unknown"}
        elif negated != row["claim"] and rng.random() < 0.7:
            yield {**row, "claim": negated, "label": "refuted"}
        else:
            yield row


def generate_relations() -> Iterator[Row]:
    """Pairs of common words."""
    rng = random.Random(0)
    senses = [sense for synset in wordnet.all_synsets() for sense in synset.lemmas()]
    common = [s for s in senses if s.count() >= 6 and s.name().isalpha() and s.name().islower()]
    for sense in common:
        synonyms = [s for s in sense.synset().lemmas() if s != sense and s.count() >= 2]
        if opposites := sense.antonyms():
            other, label = opposites[0], "opposites"
        elif synonyms:
            other, label = synonyms[0], "synonyms"
        else:
            other, label = rng.choice(common), "unrelated"
        yield {"text": sense.name(), "other": other.name().replace("_", " "), "label": label}


def iter_articles() -> Iterator[tuple[list[str], str, str]]:
    """Each article's topics, headline and first sentence."""
    for name in reuters.fileids():
        headline, _, body = reuters.raw(name).partition("\n")
        headline = " ".join(re.sub("&lt;.*?>", "", headline).split()).capitalize()
        if first_sentence := re.split(r"(?<=[a-z]{3})\. ", " ".join(body.split()))[0]:
            yield reuters.categories(name), headline, f"{first_sentence}."


def generate_topics() -> Iterator[Row]:
    for (topic, *others), headline, _ in iter_articles():
        if topic in TOPICS and not others:
            yield {"text": headline, "label": TOPICS[topic]}


def generate_headlines() -> Iterator[Row]:
    for kinds, headline, first_sentence in iter_articles():
        if "earn" not in kinds and 90 < len(first_sentence) < 190 and "&lt" not in first_sentence:
            yield {"text": first_sentence, "label": headline}


def sample_rows(rows: Iterator[Row], max_per_label: int) -> Iterator[Row]:
    distinct, counts = list({row["text"]: row for row in rows}.values()), Counter[str]()
    for row in random.Random(0).sample(distinct, len(distinct)):
        counts[row["label"]] += 1
        if counts[row["label"]] <= max_per_label:
            yield row


if __name__ == "__main__":
    generators = {
        generate_questions: 100,
        generate_claims: 300,
        generate_checks: 150,
        generate_relations: 120,
        generate_topics: 60,
        generate_headlines: 1,
    }
    generators |= {
        generate_kinds: 60,
        generate_desks: 250,
        generate_subjects: 20,
        generate_classes: 60,
        generate_shelves: 140,
    }
    for generate_rows, max_per_label in generators.items():
        lines = (json.dumps(row) + "\n" for row in sample_rows(generate_rows(), max_per_label))
        name = generate_rows.__name__.removeprefix("generate_")
        Path(sys.argv[1], f"{name}.jsonl").write_text("".join(lines))
