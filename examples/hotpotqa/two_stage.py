"""A two-stage program: write a search query, retrieve with it, then answer."""

from retrieval import retrieve_paragraphs


def answer_question(row, run):
    query = run.call("query")
    context = run.once("retrieve", retrieve_paragraphs, query, row["context"], 2)
    run.record("retrieve", context)
    return run.call("answer", context=context)


def extract_features(row, trace):
    context = trace.step("retrieve").output.casefold()
    return {"the answer is in the retrieved context": row["answer"].casefold() in context}
