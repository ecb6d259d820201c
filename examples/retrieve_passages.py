"""Finds the passages that answer a question, including those that share no word with it.

    python examples/retrieve_passages.py "Which river flows past the birthplace of Marie Curie?"

Each passage is linked to the things that it mentions. A walk starts at the things in the question,
and reaches further passages through the things that they have in common with the first ones.
"""

import sys
from collections import Counter

import fastppr

PASSAGES = [
    "Marie Curie was born in Warsaw.",
    "Warsaw stands on the Vistula.",
    "The Vistula ends in the Baltic Sea.",
    "Ada Lovelace was born in London.",
    "London stands on the Thames.",
    "The Thames ends in the North Sea.",
    "Ada Lovelace worked with Charles Babbage.",
    "The Kiel Canal joins the North Sea to the Baltic Sea.",
    "Kyoto lies in Japan.",
]
# A real system would find these with a language model or an entity linker.
THINGS = [
    *("Marie Curie", "Ada Lovelace", "Charles Babbage", "Warsaw", "London", "Kyoto", "Japan"),
    *("Vistula", "Thames", "Baltic Sea", "North Sea", "Kiel Canal"),
]


def mentions(text):
    return [thing for thing in THINGS if thing.lower() in text.lower()]


def main():
    question = " ".join(sys.argv[1:]) or "Which river flows past the birthplace of Marie Curie?"
    links = [(passage, thing) for passage in PASSAGES for thing in mentions(passage)]
    graph = fastppr.Graph(links, undirected=True)  # prepared once, for any number of questions

    # A thing that few passages mention says more about the question.
    counts = Counter(thing for _, thing in links)
    query = {thing: 1 / counts[thing] for thing in mentions(question)}
    if not query:
        raise SystemExit(f"The question must mention one of: {', '.join(THINGS)}")
    scores, passages = fastppr.top_pagerank(graph, query, k=3, alpha=0.5, among=PASSAGES)
    for score, passage in zip(scores[0].tolist(), passages[0], strict=True):
        if passage is not None:
            print(f"{score:.4f}  {passage}")


if __name__ == "__main__":
    main()
